# Sources that are compiled once for each instruction set, and the objects they give.
KERNEL_ISA_SOURCES :=
KERNEL_ISA_OBJECTS :=
