target_sources(hpctrain_runtime PRIVATE gpu_check.cpp operands.cpp reference_step.cpp step_comparison.cpp)
