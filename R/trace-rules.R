# What a traced function may do with its arguments. Each entry has the arguments of R's own
# function.

# These are steps of the core.
traced_operations <- list(
  `+` = function(e1, e2) if (missing(e2)) e1 else traced_step("add", e1, e2),
  `-` = function(e1, e2) {
    if (missing(e2)) traced_step("subtract", 0, e1) else traced_step("subtract", e1, e2)
  },
  `*` = function(e1, e2) traced_step("multiply", e1, e2),
  `/` = function(e1, e2) traced_step("divide", e1, e2),
  `^` = function(e1, e2) {
    if (is_number(e2) && e2 == 2) traced_step("multiply", e1, e1) else traced_step("power", e1, e2)
  },
  `<` = function(e1, e2) traced_step("less", e1, e2),
  `==` = function(e1, e2) traced_step("equal", e1, e2),
  ifelse = function(test, yes, no) traced_step("choose", test, yes, no),
  abs = function(x) traced_step("abs", x),
  sqrt = function(x) traced_step("sqrt", x),
  floor = function(x) traced_step("floor", x),
  exp = function(x) traced_step("exp", x),
  expm1 = function(x) traced_step("expm1", x),
  log1p = function(x) traced_step("log1p", x),
  lgamma = function(x) traced_step("lgamma", x),
  rowSums = function(x) traced_step("sum", x),
  cbind = function(...) traced_step("bind", ...)
)

# The rest are traced in turn. They keep the names that R gives to its arguments.
# nolint start: object_name_linter.
traced_rules <- c(
  traced_operations,
  list(
    `>` = function(e1, e2) e2 < e1,
    `<=` = function(e1, e2) 1 - (e2 < e1),
    `>=` = function(e1, e2) 1 - (e1 < e2),
    `!=` = function(e1, e2) 1 - (e1 == e2),
    `!` = function(x) x == 0,
    `&` = function(e1, e2) (e1 != 0) * (e2 != 0),
    `|` = function(e1, e2) !(!e1 & !e2),
    as.numeric = function(x) x,
    as.double = function(x) x,
    pmax = function(x, y, ...) if (missing(y)) x else pmax(ifelse(x < y, y, x), ...),
    pmin = function(x, y, ...) if (missing(y)) x else pmin(ifelse(y < x, y, x), ...),
    sign = function(x) (x > 0) - (x < 0),
    ceiling = function(x) -floor(-x),
    rowMeans = function(x) rowSums(x) / rowSums(x == x),
    log = function(x, base) {
      if (missing(base)) traced_step("log", x) else log(x) / log(base)
    },
    log2 = function(x) log(x, 2),
    log10 = function(x) log(x, 10),
    sinh = function(x) (expm1(x) - expm1(-x)) / 2,
    cosh = function(x) (exp(x) + exp(-x)) / 2,
    tanh = function(x) 2 * stats::plogis(2 * x) - 1,
    gamma = function(x) exp(lgamma(x)),
    lfactorial = function(x) lgamma(x + 1),
    lbeta = function(a, b) lgamma(a) + lgamma(b) - lgamma(a + b),
    lchoose = function(n, k) lfactorial(n) - lfactorial(k) - lfactorial(n - k),
    dnorm = function(x, mean = 0, sd = 1, log = FALSE) {
      value <- ((x - mean) / sd)^2 * -0.5 - (base::log(sd) + 0.91893853320467274)
      if (log) value else exp(value)
    },
    pnorm = function(q, mean = 0, sd = 1, lower.tail = TRUE, log.p = FALSE) {
      value <- traced_step("log_pnorm", (if (lower.tail) q - mean else mean - q) / sd)
      if (log.p) value else exp(value)
    },
    dlogis = function(x, location = 0, scale = 1, log = FALSE) {
      z <- (x - location) / scale
      value <- z - 2 * traced_step("softplus", z) - base::log(scale)
      if (log) value else exp(value)
    },
    plogis = function(q, location = 0, scale = 1, lower.tail = TRUE, log.p = FALSE) {
      value <- -traced_step("softplus", (if (lower.tail) location - q else q - location) / scale)
      if (log.p) value else exp(value)
    },
    qlogis = function(p, location = 0, scale = 1) location + scale * (log(p) - log1p(-p)),
    dpois = function(x, lambda, log = FALSE) {
      value <- ifelse(x == 0, 0, x * base::log(lambda)) - lambda - lfactorial(x)
      if (log) value else exp(value)
    }
  )
)
# nolint end
