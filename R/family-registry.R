#' Each family's constructor, which takes the response's labels and then any settings
#' @noRd
family_registry <- function() {
  list(
    gaussian = gaussian_family,
    student = student_family,
    gamma = gamma_family,
    lognormal = lognormal_family,
    beta = beta_family,
    poisson = poisson_family,
    negative_binomial = negative_binomial_family,
    binomial = binomial_family,
    multinomial = multinomial_family
  )
}

#' The family of a mixture or a model, which store its name, labels and settings and no functions
#' @param owner A list with `family`, `labels` and perhaps `family_settings`.
#' @noRd
family_of <- function(owner) {
  do.call(family_registry()[[owner$family]], c(list(owner$labels), owner$family_settings))
}

#' The family that a call means
#' @param family A string, a `stats` family or the function that makes one, or `NULL`.
#' @param y The response, as the user gave it.
#' @param experts A list of networks, whose loss can settle it.
#' @param response A string: what to call `y`.
#' @param weights A numeric vector, or `NULL`.
#' @return A list for `family_of()`.
#' @noRd
resolve_family <- function(family, y, experts, response = "y", weights = NULL) {
  if (is.function(family)) {
    family <- with_context(family(), "`family` is not a family")
  }
  name <- if (is.null(family)) {
    default_family(y, experts, response)
  } else if (inherits(family, "family")) {
    stats_family_name(family)
  } else {
    check_choice(
      if (is_string(family)) tolower(family) else family,
      names(family_registry()),
      "family"
    )
  }
  blank <- family_of(list(family = name))
  list(
    family = name,
    labels = blank$find_labels(y, experts),
    family_settings = blank$find_settings(y, weights)
  )
}

#' @inheritParams resolve_family
#' @noRd
default_family <- function(y, experts, response) {
  losses <- unlist(lapply(experts, function(expert) {
    if (!is.null(expert$loss)) loss_activation(expert$loss)
  }))
  by_loss <- c(softmax = "multinomial", sigmoid = "binomial", exponential = "poisson")[losses[1]]
  if (length(by_loss) == 1 && !is.na(by_loss)) {
    return(unname(by_loss))
  }
  outcomes <- if (is.null(labels_of(y))) NCOL(y) else max(length(unique(y)), 2)
  name <- c("gaussian", "binomial", "multinomial")[min(outcomes, 3)]
  if (is.numeric(y) && NCOL(y) > 1 && !shows_trials(y, response)) {
    warn(
      "`",
      response,
      "` is read as counts of ",
      if (outcomes == 2) "successes and failures" else "labels",
      ". To confirm that, give `family = \"",
      name,
      "\"`. If its columns are separate measurements, give `family = \"mvnormal\"`.",
      kind = "family"
    )
  }
  name
}

#' Whether columns are plainly shares of some trials: `cbind(y, n - y)`, or with one total
#' @inheritParams resolve_family
#' @noRd
shows_trials <- function(y, response) {
  grepl("^cbind\\((.+), .+ - \\1\\)$", response) || length(unique(rowSums(y))) == 1
}

#' @param family A `stats` family.
#' @noRd
stats_family_name <- function(family) {
  name <- sub("^negative binomial.*", "negative_binomial", tolower(family$family))
  name <- check_choice(name, names(family_registry()), "family")
  link <- family_of(list(family = name))$link
  if (family$link != link) {
    abort(
      "The ",
      name,
      " `family` takes only the ",
      link,
      " link, not ",
      family$link,
      ". Give its name as a string, or set `link = \"",
      link,
      "\"`."
    )
  }
  if (name == "negative_binomial") {
    warn("Each class's theta is estimated, so the one in `family` is not used.")
  }
  name
}

#' In a message, the families that suit a response with few values
#' @param values A numeric vector: those values.
#' @noRd
discrete_family_advice <- function(values) {
  if (length(values) == 2) {
    return("`family = \"binomial\"`")
  }
  labels <- intersect(c("ordinal", "multinomial"), names(family_registry()))
  counts <- if (is_whole(values) && min(values) == 0) "poisson"
  paste0("`family = \"", c(labels, counts), "\"`", collapse = " or ")
}

# And the one that suits outliers.
robust_family_advice <- function() "`family = \"student\"`"
