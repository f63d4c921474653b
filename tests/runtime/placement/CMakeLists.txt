hpctrain_add_gtest(placement_test
  SOURCES cpu_sets_test.cpp exchange_test.cpp naming_test.cpp placement_test.cpp random_clusters_test.cpp
          reservation_test.cpp
  LIBRARIES hpctrain_placement)
