#' Speak up about a training column that is probably not what it seems
#'
#' What can hardly be meant is an error, and what may be meant is a warning. Writing `factor(x)` in
#' the formula says that the labels are meant.
#' @param column A vector: the rows that will be used.
#' @param name A string.
#' @param role A string: `"predictor"`, `"response"` or `"group"`.
#' @noRd
screen_column <- function(column, name, role = "predictor") {
  if (!is_text(column) || grepl("^(as[._])?(factor|ordered)\\(", name)) {
    return(invisible())
  }
  values <- as.character(unique(column[!is.na(column)]))
  # Text in an unknown encoding is shown by its bytes.
  values[!validEnc(values)] <- iconv(values[!validEnc(values)], "latin1", "ASCII", "byte")
  doubt <- if (role != "group") doubt_about_kind(values, column, role)
  doubt <- doubt %||% doubt_about_labels(values)
  if (!is.null(doubt)) {
    report <- if (isTRUE(attr(doubt, "fatal"))) abort else warn
    report("Column `", name, "` ", doubt, kind = "column")
  }
}

number_pattern <- paste0(
  "^[[:space:]]*[-+(<>\u2212]?[$\u00a3\u20ac]?[-+ ]?([0-9.,' \u00a0\u202f]*[0-9][0-9.,]*)",
  "([eE][-+]?[0-9]+)?[ \u00a0]?[%)$\u00a3\u20ac-]?[[:space:]\u00a0]*$"
)

#' @param values A character vector: the distinct labels.
#' @inheritParams screen_column
#' @return The rest of a message, with the attribute `fatal`; or `NULL`.
#' @noRd
doubt_about_kind <- function(values, column, role) {
  typed <- is.character(column)
  many <- length(values) > 10
  numeric <- grepl(number_pattern, values)
  stray <- grepl("^\\s*(n/?a|nan|null|none|missing|#.*|[-.?]*)\\s*$", values, ignore.case = TRUE)
  shown <- c(values[!numeric], values[numeric][order(grepl("^[0-9]+$", values[numeric]))])
  shown <- listed(c(utils::head(shown, 1), if (!all(numeric)) values[numeric][1]), "\"")
  # A factor of numbers is usually made on purpose, and so are a response's few numeric labels.
  plain <- all(!is.na(suppressWarnings(as.double(values))))
  meant <- !typed && (plain || !many) || role == "response" && plain && !many
  if (!meant && sum(numeric) > 1 && (all(numeric | stray) || many && mean(numeric) > 0.8)) {
    return(structure(
      paste0(
        "is text that looks like numbers, such as ",
        shown,
        ". Convert it to numbers (see `dec` ",
        "and `na.strings` in `read.csv()`), or use `factor()` in the formula if they are labels."
      ),
      fatal = typed && many
    ))
  }
  if (typed && many && mean(grepl("^[0-9]{1,4}([-/.])[0-9]{1,2}\\1[0-9]{1,4}", values)) > 0.8) {
    return(paste0(
      "is text that looks like dates, such as \"",
      values[1],
      "\", and is taken as labels. ",
      "Convert it with `as.Date()`."
    ))
  }
  if (length(values) > 10 && length(values) == length(column)) {
    structure(
      "has a different label in every row. Leave it out of the formula.",
      fatal = typed && length(values) > 20 && role == "predictor"
    )
  }
}

doubt_about_labels <- function(values) {
  if (any(is_blank(values))) {
    return("has blank labels, which count as one label. If they are missing values, make them NA.")
  }
  folded <- tolower(trimws(gsub("[[:space:]\u00a0]+", " ", values)))
  normal <- normal_form(folded)
  if (anyDuplicated(normal)) {
    alike <- normal == normal[anyDuplicated(normal)]
    paste0(
      "has labels that differ only by case or spaces, ",
      if (length(unique(folded[alike])) > 1) "or by Unicode normal form, ",
      "such as ",
      listed(values[alike], "\""),
      ". They are kept apart. Clean them, or use `factor()` in the formula if they do differ."
    )
  }
}

#' Warn of haven's columns in which every value has a label
#' @param columns A named list, before `plain_column()`.
#' @noRd
screen_codes <- function(columns) {
  for (name in names(Filter(function(column) inherits(column, "haven_labelled"), columns))) {
    values <- unique(as.vector(unclass(columns[[name]])))
    values <- values[!is.na(values)]
    if (
      is.numeric(values) && length(values) > 2 && all(values %in% attr(columns[[name]], "labels"))
    ) {
      warn(
        "Column `",
        name,
        "` has a label for every value, and is taken as numbers. If they are ",
        "codes, use `haven::as_factor()`; if not, `haven::zap_labels()`.",
        kind = "column"
      )
    }
  }
}
