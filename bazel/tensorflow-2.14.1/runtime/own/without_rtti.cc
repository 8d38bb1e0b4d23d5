// The next file calls std::function::target where this macro is defined, and the toolchain leaves that out.
#undef __GXX_RTTI
