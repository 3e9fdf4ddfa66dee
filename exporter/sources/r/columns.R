# The columns of the rows that were fitted, as far as the file holds them or they can be worked back from it.

# The code of every variable that the model reads, by its name in the model frame.
codes_read <- function() {
  codes <- variables_of(model$all_terms)
  if (is.language(model$argument)) codes[["(offset)"]] <- model$argument
  codes
}
plain_codes <- function() lapply(codes_read(), without_frames)
names_read <- function() unique(as.character(unlist(lapply(plain_codes(), all.vars))))

is_plain <- function(x) is.null(dim(x)) && (is.factor(x) || is.character(x) || is.logical(x) || is.numeric(x))
is_fixed <- function(name) exists(name, scope) && (is.atomic(get(name, scope)) || startsWith(name, "contr."))

# Those that the file holds as they were.
held_columns <- function() {
  kept <- model$data
  if (!is.null(kept) && !is.null(model$row_names)) kept <- kept[match(model$row_names, rownames(kept)), , drop = FALSE]
  count <- nrow(model$frame) %or% length(model$fitted)
  saved <- mget(names_read(), scope, ifnotfound = list(NULL), inherits = TRUE)
  loose <- Filter(function(x) count > 1L && NROW(x) == count, saved)
  c(as.list(kept), as.list(model$frame), loose)
}

known_columns <- function() {
  known <- c(held_columns(), worked_back(model$frame))
  known[intersect(names_read(), names(known))]
}

# The columns behind a model frame's variables, such as log(exposure) and factor(zone), where each has only one.
worked_back <- function(frame) {
  found <- list()
  codes <- plain_codes()
  for (text in intersect(names(codes), names(frame))) {
    code <- codes[[text]]
    name <- if (is.name(code)) as.character(code) else Filter(Negate(is_fixed), all.vars(code))
    if (length(name) != 1L || (!is.null(found[[name]]) && !is.name(code))) next
    values <- attempt(undone(code, frame[[text]], name))
    if (is.double(values) && !is.name(code)) {
      # A column of short decimals gets them back exactly.
      short <- signif(values, 13L)
      again <- attempt(eval(code, setNames(list(short), name), scope))
      same <- if (is.numeric(again) && is.null(dim(again))) which(again == frame[[text]])
      values[same] <- short[same]
    }
    found[[name]] <- values
  }
  found
}

undone <- function(code, values, name) {
  if (is.name(code)) return(if (inherits(values, "AsIs")) unclass(values) else values)
  parts <- as.list(with_names(code))[-1L]
  reads <- vapply(parts, function(part) name %in% all.vars(part), NA)
  if (sum(reads) != 1L) return(NULL)
  first <- reads[[1L]]
  other <- function() eval(parts[!reads][[1L]], scope)
  setting <- function(keyword) eval(parts[[keyword]], scope)
  alone <- length(parts) == 1L
  inner <- switch(function_name(code),
    "(" = , I = , offset = , relevel = , C = values,
    factor = , as.factor = , ordered = , as.ordered = if (is.null(parts$labels)) unspelled(values, name),
    log = if (alone) exp(values) else other()^values,
    log2 = 2^values, log10 = 10^values, log1p = expm1(values), exp = log(values), sqrt = values^2,
    "+" = values - other(),
    "-" = if (alone) -values else if (first) values + other() else other() - values,
    "*" = values / other(),
    "/" = if (first) values * other() else other() / values,
    scale = as.double(values) * (attr(values, "scaled:scale") %or% 1) + (attr(values, "scaled:center") %or% 0),
    poly = if (is.null(parts$coefs)) values[, 1L]
      else with(setting("coefs"), alpha[1L] + values[, 1L] * sqrt(norm2[3L]))
  )
  if (!is.null(inner)) undone(parts[reads][[1L]], unname(inner), name)
}

# The values that a factor's levels spell.
unspelled <- function(values, name) {
  spelled <- as.character(values)
  kept <- model$summaries[[name]]
  if (is.factor(kept)) return(factor(spelled, levels(kept)))
  if (is.numeric(kept)) return(as.vector(as.numeric(spelled), typeof(kept)))
  typed <- type.convert(spelled, as.is = TRUE, na.strings = character())
  if (!is.character(typed) && identical(as.character(typed), spelled)) typed else factor(spelled, levels(values))
}

# A stand-in for the model frame of a fit that keeps none.
made_up_frame <- function(count = 500L) {
  set.seed(1L)
  draw <- function(values) values[sample(rep_len(seq_along(values), max(count, length(values))))]
  count <- max(count, lengths(model$xlevels))
  made <- lapply(setNames(nm = names(codes_read())), function(name) {
    class <- if (name == "(offset)") "numeric" else model$classes[[name]]
    levels <- model$xlevels[[name]]
    marks <- model$marks[[name]] %or% c(0.25, 0.5, 1)
    if (!is.null(levels)) draw(factor(levels, levels, ordered = class == "ordered"))
    else if (class == "logical") draw(c(FALSE, TRUE))
    else if (class == "numeric") head(draw(c(marks, marks * 0.9, marks * 1.1 + 0.01)), count)
  })
  Filter(length, made)
}

# The ends of the columns that were read only through a spline.
spline_ends <- function() {
  found <- list()
  for (code in Filter(function(code) is.call(code) && function_name(code) %in% c("ns", "bs"), plain_codes())) {
    code <- with_names(code)
    ends <- if (is.name(code$x)) attempt(eval(code$Boundary.knots, scope))
    if (length(ends)) found[[as.character(code$x)]] <- c(ends, mean(ends))
  }
  found
}

# Values for the columns that were read only as numbers, in code such as cut(age, c(17, 30, 99)) or pmin(age, 70).
made_up_numbers <- function() {
  on_numbers <- c(
    "cut", "pmin", "pmax", "abs", "floor", "ceiling", "round", "log", "log1p", "exp", "sqrt",
    "+", "-", "*", "/", "^", "%%", "%/%", "<", "<=", ">", ">="
  )
  found <- list()
  for (code in plain_codes()) {
    name <- Filter(Negate(is_fixed), all.vars(code))
    parts <- calls_in(code)
    readers <- Filter(function(call) any(vapply(as.list(call)[-1L], identical, NA, as.name(name[1L]))), parts)
    arguments <- unlist(lapply(readers, function(call) as.list(call)[-1L]))
    others <- lapply(arguments, function(part) attempt(eval(part, scope)))
    callers <- setdiff(vapply(readers, function_name, ""), c("(", "I", "c", "ifelse"))
    if (length(name) != 1L || !length(callers) || !all(callers %in% on_numbers)) next
    if (!identical(callers, "cut") && any(vapply(others, is.character, NA))) next
    marks <- sort(Filter(is.finite, c(1, unlist(Filter(is.numeric, others)))))
    found[[name]] <- c(found[[name]], marks, marks + c(diff(marks), 2) / 2)
  }
  found
}

# An offset that came as a vector from outside the data is read as the column that gives it on every row, if one does.
offset_as_column <- function() {
  values <- model$frame[["(offset)"]]
  if (is.null(values)) return(model$argument)
  held <- held_columns()
  held <- held[setdiff(names(held), c("(offset)", "(weights)"))]
  code <- without_frames(model$argument)
  is_subset <- any(vapply(calls_in(code), function_name, "") == "[")
  # Without the data, code such as log(years) is taken to name its columns.
  is_in_data <- all(all.vars(code) %in% names(held)) || is.call(code) && is.null(model$data)
  if (is.language(code) && !is_subset && is_in_data) return(model$argument)
  gives <- function(code) isTRUE(all(abs(attempt(eval(code, held)) - values) <= 1e-14 * pmax(1, abs(values))))
  names <- lapply(unique(names(Filter(function(x) is.numeric(x) && is.null(dim(x)), held))), as.name)
  found <- Filter(gives, lapply(names, function(name) call("log", name)))
  if (!length(found)) found <- Filter(gives, names)
  if (length(found) == 1L && length(unique(values)) > 1L) return(found[[1L]])
  if (!is.language(code) || is_subset) {
    refuse("its offset was given as a vector that matches no one column; refit with offset(log(column)) in the formula")
  }
  model$argument
}

# Whole columns, and summaries of the others.
training <- function() {
  wanted <- names_read()
  known <- known_columns()
  wanted_of <- function(columns) Filter(is_plain, columns[intersect(wanted, names(columns))])
  summaries <- wanted_of(c(as.list(model$summaries), spline_ends()))
  made_up <- wanted_of(c(if (is.null(model$frame)) worked_back(made_up_frame()), made_up_numbers()))
  made_up <- made_up[setdiff(names(made_up), c(names(known), names(summaries)))]
  list(
    wanted = wanted, columns = lapply(wanted_of(known), function(x) if (is.character(x)) factor(x) else x),
    summaries = c(summaries, made_up), made_up = names(made_up),
    characters = union(names(Filter(is.character, known)), names(which(model$classes == "character"))),
    unusable = names(Filter(Negate(is_plain), known)), constants = Filter(is_fixed, wanted),
    vectors = Filter(function(name) length(get0(name, scope)) > 1L, wanted),
    fitted = if (length(model$fitted)) as.double(model$fitted),
    responses = as.double(model$responses), weights = as.double(model$weights)
  )
}
