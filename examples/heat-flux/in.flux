# The heat flux of water and its autocorrelation, written to correlation.out, with the Green-Kubo
# integral over the first 0.2 ps. A converged conductivity takes nanoseconds.
variable plugin index ../../build/lib/dpforceplugin.so
variable steps index 4000
plugin load ${plugin}

units metal
read_data ../water/water.data

pair_style deepmd ../water/water.pb
pair_coeff * * O H

timestep 0.0005
fix move all nve

# A many-body virial is not symmetric, so this needs centroid/stress/atom and not stress/atom.
compute kinetic all ke/atom
compute potential all pe/atom
compute stress all centroid/stress/atom NULL virial

# The model's zero of energy differs for each element. Left in, it would add to the flux a large
# term that carries no heat, so each element's mean at the start is taken out.
group oxygen type 1
group hydrogen type 2
compute mean_o oxygen reduce ave c_potential
compute mean_h hydrogen reduce ave c_potential
thermo_style custom step c_mean_o c_mean_h
run 0 post no
variable zero atom (type==1)*$(c_mean_o)+(type==2)*$(c_mean_h)
variable carried_x atom v_zero*vx
variable carried_y atom v_zero*vy
variable carried_z atom v_zero*vz
compute carried all reduce sum v_carried_x v_carried_y v_carried_z

compute flux all heat/flux kinetic potential stress
variable jx equal c_flux[1]-c_carried[1]
variable jy equal c_flux[2]-c_carried[2]
variable jz equal c_flux[3]-c_carried[3]
variable lags equal ternary(v_steps<400,v_steps/2,200)
fix correlation all ave/correlate 2 ${lags} ${steps} v_jx v_jy v_jz ave running overwrite &
  file correlation.out

thermo_style custom step temp etotal v_jx v_jy v_jz
thermo 500
run ${steps}

# 1 eV / (ps A K) is 1602.18 W / (m K).
variable sum equal trap(f_correlation[3])+trap(f_correlation[4])+trap(f_correlation[5])
print "Conductivity: $(1602.18*2*dt*v_sum/(3*vol*8.617343e-5*330^2):%.2f) W/(m K)"
