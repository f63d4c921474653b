add_library(hpctrain_tools STATIC
  arrangement.cpp array_file.cpp array_header.cpp byte_stream.cpp choice.cpp contents.cpp coordinates.cpp
  data_section.cpp dataset_facts.cpp file_sets.cpp inspect.cpp listing.cpp named_files.cpp names.cpp
  npy_header.cpp pack.cpp progress.cpp readings.cpp roles.cpp sample_files.cpp shard_marks.cpp shard_set.cpp
  shard_writer.cpp shuffled_source.cpp slow_layouts.cpp statistics.cpp task_guess.cpp)
target_link_libraries(hpctrain_tools
  PUBLIC hpctrain_core ZLIB::ZLIB PRIVATE hpctrain_config hpctrain_data hpctrain_files hpctrain_hdf5)
