weft_test(mlx5-conformance conformance.c $<TARGET_OBJECTS:conformance>)
weft_fake_test(mlx5-fake-conformance fake_conformance.c $<TARGET_OBJECTS:conformance>
                                     $<TARGET_OBJECTS:conformance-on-fake>)
