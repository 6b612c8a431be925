#pragma once

// Each group builds on those before it.
#include "core/kernels/generic/math.h"
//
#include "core/kernels/generic/product.h"
#include "core/kernels/generic/reduce.h"
#include "core/kernels/generic/sparse.h"
//
#include "core/kernels/generic/backward.h"
#include "core/kernels/generic/elementwise.h"
#include "core/kernels/generic/shallow.h"
#include "core/kernels/generic/transpose.h"
#include "core/kernels/generic/update.h"

template <class T>
constexpr Kernels<T> kTable{Index{kTileVectors} * kWidth<T>,
                            product<T>,
                            sparse_product<T>,
                            dots<T>,
                            transpose<T>,
                            backward<T>,
                            backward_from_one<T>,
                            shallow_forward<T>,
                            shallow_backward<T>,
                            sum_lines<T>,
                            cross_products<T>,
                            dot<T>,
                            add_scaled<T>,
                            affine<T>,
                            multiply<T>,
                            raise_to<T>,
                            move_at_top<T>,
                            challenge<T>,
                            where_flagged<T>,
                            where_positive<T>,
                            convert<T>,
                            all_within<T>,
                            exp_each<T>,
                            log_each<T>,
                            activate<T>,
                            softmax<T>,
                            huber<T>,
                            dropout_mask<T>,
                            update<T>};
