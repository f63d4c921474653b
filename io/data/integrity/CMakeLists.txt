target_sources(hpctrain_data PRIVATE file_watch.cpp repeated_samples.cpp sample_hash.cpp segments.cpp touched_file.cpp
  whole_read.cpp)
