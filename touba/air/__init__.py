"""AIR: the checked form of a program, where the compiler and the runtime meet."""
