# Chooses CMAKE_CUDA_ARCHITECTURES where the user has not, and sets covers_all_cards. The choice is
# not cached, so that each configuration follows the cards and the toolkit.

# The generations from Volta on that the toolkit knows, oldest first.
function(list_generations result)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE known
    COMMAND_ERROR_IS_FATAL ANY)
  set(generations "")
  foreach(generation IN ITEMS 70 75 80 90 100 120)
    if(known MATCHES "sm_${generation}\n")
      list(APPEND generations ${generation})
    endif()
  endforeach()
  set(${result} ${generations} PARENT_SCOPE)
endfunction()

# The compute capabilities of this machine's cards, as 86 for 8.6.
function(list_cards result)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE lines ERROR_QUIET)
  string(REPLACE "\n" ";" cards "${lines}")
  list(FILTER cards INCLUDE REGEX "^[0-9]+\\.[0-9]$")
  list(TRANSFORM cards REPLACE "\\." "")
  set(${result} ${cards} PARENT_SCOPE)
endfunction()

# Machine code runs on later cards of its own major version. Beyond that a card needs PTX.
function(architecture_for_card result card generations)
  set(architecture "")
  math(EXPR first_of_major "${card} / 10 * 10")
  foreach(generation IN LISTS generations)
    if(generation LESS first_of_major)
      set(architecture ${generation}-virtual)
    elseif(generation LESS_EQUAL card)
      set(architecture ${generation}-real)
    endif()
  endforeach()
  if(NOT architecture)
    list(GET generations 0 oldest)
    message(WARNING "This build cannot use the sm_${card} card: with this toolkit it needs "
      "sm_${oldest} or later.")
  endif()
  set(${result} ${architecture} PARENT_SCOPE)
endfunction()

function(native_architectures result generations)
  list_cards(cards)
  set(architectures "")
  foreach(card IN LISTS cards)
    architecture_for_card(architecture ${card} "${generations}")
    list(APPEND architectures ${architecture})
  endforeach()
  list(REMOVE_DUPLICATES architectures)
  if(NOT architectures)
    set(architectures 90-real)
  endif()
  set(${result} ${architectures} PARENT_SCOPE)
endfunction()

list_generations(generations)
# Machine code for each generation, and the newest one's PTX for later cards.
list(JOIN generations "-real;" all_architectures)

if(wanted_architectures)
  set(CMAKE_CUDA_ARCHITECTURES ${wanted_architectures})
else()
  unset(CMAKE_CUDA_ARCHITECTURES CACHE) # the compiler's default, from enable_language
  if(DPFORCE_NATIVE)
    native_architectures(CMAKE_CUDA_ARCHITECTURES "${generations}")
  else()
    set(CMAKE_CUDA_ARCHITECTURES ${all_architectures})
  endif()
endif()

if(CMAKE_CUDA_ARCHITECTURES STREQUAL all_architectures OR CMAKE_CUDA_ARCHITECTURES MATCHES "^all")
  set(covers_all_cards on)
  message(STATUS "CUDA architectures: ${CMAKE_CUDA_ARCHITECTURES}")
else()
  set(covers_all_cards off)
  message(STATUS "CUDA architectures: only ${CMAKE_CUDA_ARCHITECTURES}")
endif()
