target_sources(hpctrain_runtime PRIVATE limits.cpp preflight.cpp placement_report.cpp versions.cpp)
