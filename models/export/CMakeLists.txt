add_library(hpctrain_export STATIC builder.cpp formulas.cpp indexing.cpp layers.cpp onnx.cpp scaling.cpp
  translation.cpp)
target_link_libraries(hpctrain_export PUBLIC hpctrain_models PRIVATE OnnxProto)
hpctrain_optimise(hpctrain_export g)
