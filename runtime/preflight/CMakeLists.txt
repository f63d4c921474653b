target_sources(hpctrain_runtime PRIVATE limits.cpp preflight.cpp seat_report.cpp versions.cpp)
