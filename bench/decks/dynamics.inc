variable elements index ""
variable started timer
pair_style deepmd ${model}
pair_coeff * * ${elements}
neighbor 2.0 bin
neigh_modify every 10 delay 0 check no
velocity all create 330 1
timestep 0.0005
fix motion all nve
