#' Each family's constructor, which takes the response's labels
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

#' The family of a mixture or a model, which store its name and labels and no functions
#' @param owner A list with `family` and `labels`.
#' @noRd
family_of <- function(owner) family_registry()[[owner$family]](owner$labels)

#' The family that a call means
#' @param family A string, a `stats` family or the function that makes one, or `NULL`.
#' @param y The response, as the user gave it.
#' @param experts A list of networks, whose loss can settle it.
#' @return A list for `family_of()`.
#' @noRd
resolve_family <- function(family, y, experts) {
  if (is.function(family)) {
    family <- with_context(family(), "`family` is not a family")
  }
  name <- if (is.null(family)) {
    default_family(y, experts)
  } else if (inherits(family, "family")) {
    stats_family_name(family)
  } else {
    check_choice(
      if (is_string(family)) tolower(family) else family,
      names(family_registry()),
      "family"
    )
  }
  list(family = name, labels = family_of(list(family = name))$find_labels(y, experts))
}

#' @inheritParams resolve_family
#' @noRd
default_family <- function(y, experts) {
  losses <- unlist(lapply(experts, function(expert) {
    if (!is.null(expert$loss)) loss_activation(expert$loss)
  }))
  by_loss <- c(softmax = "multinomial", sigmoid = "binomial", exponential = "poisson")[losses[1]]
  if (length(by_loss) == 1 && !is.na(by_loss)) {
    return(unname(by_loss))
  }
  outcomes <- if (is.null(labels_of(y))) NCOL(y) else max(length(unique(y)), 2)
  c("gaussian", "binomial", "multinomial")[min(outcomes, 3)]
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
