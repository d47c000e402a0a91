#pragma once

namespace quantscope {

/// Replaces the lower triangle of a row-major matrix A by the L of A = L·Lᵀ, and spoils the rest.
/// False unless A is positive definite. It works in tiles, on all threads, with a stop point before
/// each. The result does not depend on the number of threads.
bool factorCholesky(float* matrix, int size);

}  // namespace quantscope
