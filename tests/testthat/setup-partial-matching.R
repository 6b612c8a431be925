# A partial match in nnmix's own code fails the test that reaches it. R and other packages make
# many, and those are let through in silence.
withr::local_options(
  warnPartialMatchArgs = TRUE,
  warnPartialMatchAttr = TRUE,
  warnPartialMatchDollar = TRUE,
  .local_envir = testthat::teardown_env()
)

# Whether some code holds a call with these arguments. Dispatch may have renamed the function.
holds_call <- function(code, call) {
  if (!is.call(code) && !is.pairlist(code)) {
    return(FALSE)
  }
  parts <- as.list(code)
  identical(parts[-1], as.list(call)[-1]) || any(vapply(parts, holds_call, NA, call))
}

# The innermost frame does not say whose the match is, since an argument is evaluated lazily.
judge_partial_match <- function(warning) {
  if (!grepl("^partial (argument )?match of", conditionMessage(warning))) {
    return()
  }
  culprit <- conditionCall(warning)
  for (running in lapply(seq_len(sys.nframe()), sys.function)) {
    own <- !is.primitive(running) && identical(topenv(environment(running)), asNamespace("nnmix"))
    if (
      own && length(culprit) > 1 && holds_call(call("{", formals(running), body(running)), culprit)
    ) {
      stop(
        "nnmix relies on a ",
        conditionMessage(warning),
        " in ",
        deparse1(culprit),
        call. = FALSE
      )
    }
  }
  invokeRestart("muffleWarning")
}

# testthat's own handlers take every warning, so ours has to be inside each test.
test_that <- function(desc, code) {
  watched <- bquote({
    withCallingHandlers(.(substitute(code)), warning = .(judge_partial_match))
  })
  eval(bquote(testthat::test_that(.(desc), .(watched))), parent.frame())
}
