add_library(hpctrain_tools STATIC
  formats/array_file.cpp formats/array_header.cpp formats/byte_stream.cpp formats/npy_header.cpp inspect/choice.cpp
  inspect/contents.cpp inspect/coordinates.cpp inspect/data_section.cpp inspect/dataset_facts.cpp 
  inspect/families.cpp inspect/file_sets.cpp inspect/forecast_proposal.cpp inspect/ini_lines.cpp inspect/proposal.cpp
  inspect/sample_proposal.cpp
  inspect/inspect.cpp inspect/listing.cpp inspect/names.cpp inspect/patch_guess.cpp inspect/readings.cpp inspect/roles.cpp
  inspect/slow_layouts.cpp inspect/statistics.cpp inspect/task_guess.cpp named_files.cpp pack/arrangement.cpp
  pack/pack.cpp pack/progress.cpp pack/sample_files.cpp pack/shard_marks.cpp pack/shard_set.cpp pack/shard_writer.cpp
  pack/shuffled_source.cpp)
target_link_libraries(hpctrain_tools
  PUBLIC hpctrain_core ZLIB::ZLIB PRIVATE hpctrain_config hpctrain_data hpctrain_files hpctrain_hdf5)
hpctrain_optimise(hpctrain_tools 1)
