// dispatch.cpp includes this once for each instruction set, having defined kLanes (floats in a
// register) and kTileRows (rows of a matrix product whose sums fit in the registers).
#include "vector.inc"

#include "activation.inc"
#include "lstm.inc"
#include "sparse_product.inc"
#include "attention.inc"
#include "convolution.inc"
#include "normalization.inc"
