# What compute-sanitizer sees, as tests for ctest. check.sh sets `build` and `source`.

# sanitize(TOOL PROGRAM [FILTER [KERNELS]]) runs test_PROGRAM's cases that have FILTER in their name,
# in each precision. A filter that matches nothing fails. Only kernels with KERNELS in their name are
# checked.
function(sanitize tool program)
  # Some cases provoke errors of the API.
  set(options --tool ${tool} --error-exitcode 1 --report-api-errors no)
  if(tool STREQUAL "racecheck")
    list(APPEND options --racecheck-num-workers 1)
  endif()
  list(POP_FRONT ARGN cases kernels)
  if(cases)
    set(filter -t ${cases})
  endif()
  if(kernels)
    list(APPEND options --kernel-name kns=${kernels})
  endif()
  foreach(precision IN ITEMS double mixed)
    string(JOIN . name ${tool} ${program} ${cases} gpu ${precision})
    add_test(${name} compute-sanitizer ${options} "${build}/bin/test_${program}" gpu ${precision}
      ${filter})
    set_tests_properties(${name} PROPERTIES LABELS gpu WORKING_DIRECTORY "${source}"
      ENVIRONMENT DPFORCE_TEST_SHORTEN=8 FAIL_REGULAR_EXPRESSION "=== [A-Z]+ SUMMARY: [1-9]")
  endforeach()
endfunction()

foreach(tool IN ITEMS memcheck initcheck)
  foreach(program IN ITEMS
      forms tensors fparam_gradients dpa4 dpa4c active_types cell device_arrays engine
      faults formatter graph_ops graph_runs)
    sanitize(${tool} ${program})
  endforeach()
  sanitize(${tool} batch hidden_atoms)
  sanitize(${tool} sizes with_wide_nets) # large systems take other variants of the kernels
  sanitize(${tool} sizes fused_layers)
endforeach()

# racecheck takes seconds for 40 atoms, so it gets a case for each family of kernels, one to a core.
foreach(form IN ITEMS
    angular_with_overflow radial_by_slots triplets_with_overflow hybrid_of_each_form
    gates_by_recovered_weight attention_with_odd_sizes attention_of_full_size_with_40
    stored_table_in_float32_with_gates short_range_with_attention close_pairs_by_moments)
  sanitize(racecheck forms ${form})
endforeach()
foreach(family IN ITEMS program_is attention_is messages_are blocks_are)
  sanitize(racecheck graph_ops ${family})
endforeach()
sanitize(racecheck dpa4 lone_atom)
sanitize(racecheck dpa4c at_size)
sanitize(racecheck sizes fused_layers net)
sanitize(racecheck batch hidden_atoms)
sanitize(racecheck cell thin_tilted)
sanitize(racecheck engine _exclusions)
sanitize(racecheck formatter rows_of_many_lengths)
