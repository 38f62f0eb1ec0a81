# Runs pair_style ${style}, and sets step_time in microseconds per atom.
pair_style none
pair_style ${style}
pair_coeff * * ${elements}
# Both start slowly: the first calls set up kernels and memory.
run 3 post no
variable started timer
run ${steps} pre no post no
variable ended timer
variable step_time equal $(1e6*(v_ended-v_started)/(v_steps*atoms))
