#' @keywords internal
#' @useDynLib nnmix, .registration = TRUE
#' @importFrom Rcpp evalCpp
#' @importFrom stats predict
"_PACKAGE"

#' @importFrom generics compile
#' @export
generics::compile

#' @importFrom generics fit
#' @export
generics::fit

#' @importFrom generics evaluate
#' @export
generics::evaluate

#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @importFrom generics augment
#' @export
generics::augment

#' What nnmix will run on
#'
#' nnmix picks the fastest kernels that the processor can run. The `"avx512"` and `"avx2"` kernels
#' give the same bits; the `"portable"` ones round differently. Set the environment variable
#' `NNMIX_KERNELS` to one of these names to choose for yourself.
#'
#' The `"torch"` engine is there if libtorch 1.13 or later was found when nnmix was installed from
#' source: Debian's `libtorch-dev`, or the folder that the environment variable `LIBTORCH_HOME`
#' names. libtorch is loaded on first use, and not by this function.
#'
#' @return A list: `kernels` (the set in use), `available_kernels`, `engines`, and `workers` (the
#'   number of threads that `workers = NULL` means here).
#' @examples
#' nnmix_info()
#' @export
nnmix_info <- function() {
  kernels <- unlist(native(cpp_kernels()))
  list(
    kernels = kernels[1],
    available_kernels = kernels[-1],
    engines = c("native", if (nzchar(torch_library())) "torch"),
    workers = default_workers()
  )
}

# The layout of saved fits and mixtures; see docs/formats.md.
format_version <- 1L

#' Refuse a saved object that this version cannot read
#' @param object A list: a network, fit or mixture.
#' @noRd
check_format <- function(object) {
  version <- if (is.list(object)) object[["format_version"]]
  if (!is_number(version) || version < 1) {
    abort("The object is damaged: it has no format version. Build or load it again.")
  }
  if (version > format_version) {
    abort(
      "The object was saved in format ",
      version,
      " by a newer nnmix; this one reads formats up ",
      "to ",
      format_version,
      ". Update nnmix."
    )
  }
}
