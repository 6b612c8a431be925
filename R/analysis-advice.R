# What print() and summary() say in words.

#' Lines that describe how rows vary within a class, or `NULL` if there is nothing to say
#' @param x A mixture.
#' @noRd
structure_lines <- function(x) {
  structure <- x$structure
  within <- x$model$within
  if (is_plain(structure) && length(within$open) == 0) {
    return(NULL)
  }
  time <- x$reader$time_name
  effects <- sub(
    "(Intercept)",
    "intercept",
    within$random$names[seq_len(structure$random)],
    fixed = TRUE
  )
  parts <- c(
    if (structure$fixed_effects) "a fixed effect for each group",
    if (structure$random > 0) paste0("random effects (", listed(effects, ""), ")"),
    if (structure$serial) paste("an AR(1) process in", time)
  )
  parts <- c(
    parts %||% "independent rows",
    if (structure$spread_effects > 0) {
      by <- if (within$dispersion$from_time) time else listed(within$dispersion$names, "")
      paste("a spread that changes with", by)
    }
  )
  common <- names(which(structure$common))
  chosen <- setdiff(within$open, if (x$k == 1) "common")
  lines <- c(
    paste("Within a class:", paste(parts, collapse = "; ")),
    if (x$k > 1 && length(common) > 0) paste("Common to the classes:", listed(common, "")),
    if (length(chosen) > 0) paste("Chosen on held-out groups:", listed(chosen, ""))
  )
  strwrap(lines, exdent = 2)
}

#' Sentences that tell a reader how far to trust a mixture's classes
#' @param x A mixture.
#' @param held_out A named numeric vector of log-likelihoods a row, or `NULL`.
#' @param groups A numeric vector: how many groups each class holds. Or `NULL` if that is not known.
#' @noRd
mixture_advice <- function(x, held_out, groups) {
  # A gain below this a row, or below two in all for each further class, is within the noise.
  least_gain <- max(0.01, 2 * (x$k - 1) / x$nobs)
  # Each fold starts from the classes of all rows, which can be worth this much.
  doubtful_gain <- 4 * least_gain
  # A resample of fewer groups than this too often leaves most of them out.
  fewest_groups <- 10
  if (x$k == 1) {
    return(character())
  }
  gain <- if (!is.null(held_out)) held_out[["mixture"]] - held_out[["one_class"]]
  agreed <- sum(x$starts$agrees)
  small <- which(groups < fewest_groups)
  unit <- if (x$reader$grouped) "group" else "row"
  c(
    character(),
    classes_add_nothing = if (isTRUE(gain < least_gain)) {
      paste0(
        "The classes add nothing: one class with the same freedom predicts held-out ",
        unit,
        "s as well. Do not read them as real kinds, and try `k = 1`."
      )
    },
    small_gain = if (isTRUE(gain >= least_gain && gain < doubtful_gain)) {
      paste(
        "The gain over one class is small, and these figures are kind to the mixture, whose",
        "classes were found on all rows. Check `k` with `select_mixture()`."
      )
    },
    few_starts = if (nrow(x$starts) >= 4 && agreed < 3 && is.null(x$choices[[1]]$body)) {
      paste0(
        "Few starts agreed (",
        agreed,
        " of ",
        nrow(x$starts),
        "), so another seed may give other classes. Raise `restarts`, or lower `k`."
      )
    },
    few_groups = if (length(small) > 0) {
      paste0(
        if (length(small) == 1) "Class " else "Each of classes ",
        listed(small, ""),
        " rests on fewer than ",
        counted(fewest_groups, unit),
        ", which is too few for its bootstrap band to mean anything."
      )
    }
  )
}

repeat_readings <- c(
  copies = paste(
    "Some rows are equal or weighted. They were read as copies, such as a resample makes,",
    "and were held out together."
  ),
  ties = paste(
    "Some rows are equal or weighted. They were read as ties that the design has by nature,",
    "and so as separate observations, and were held out one by one."
  )
)

#' @param body A list: what a mixture's choices say of its shared body. Or `NULL`.
#' @noRd
body_lines <- function(body) {
  if (!is.null(body)) {
    text <- paste0(
      "Chosen on held-out rows: a shared body with ",
      counted(body$members, "member"),
      " (",
      body$text,
      "), and spreads that vary. Each is given as a root mean square."
    )
    strwrap(text, exdent = 2)
  }
}
