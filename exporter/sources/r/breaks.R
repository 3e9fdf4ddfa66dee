# The breaks that a call to cut used in fitting, where the formula does not list them. Left alone, R would work them
# out again from whichever rows are priced together, or look for them in a workspace that is gone.

# The calls to change, each with its replacement. `given` is the caller's columns, which may be the training rows.
found_breaks <- function(given) {
  known <- known_columns()
  codes <- codes_read()
  changes <- list()
  for (name in names(codes)) for (call in calls_in(codes[[name]])) {
    if (function_name(call) != "cut") next
    plain <- with_names(without_frames(call))
    is_listed <- !any(all.vars(plain$breaks) %in% c(names(known), names(given), all.vars(plain$x)))
    if (is_listed && length(attempt(eval(plain$breaks, scope))) > 1L) next
    with_breaks <- function(breaks) replace(with_names(call), "breaks", list(unname(breaks)))
    bands <- function(breaks, rows) {
      changed <- rewritten(codes[[name]], function(part) if (identical(part, call)) with_breaks(breaks) else part)
      attempt(eval(without_frames(changed), rows, scope))
    }
    fitted <- model$frame[[name]]
    breaks <- breaks_of(plain, bands, fitted, model$xlevels[[name]], c(known, given))
    if (is.null(breaks)) next
    if (is.name(plain$breaks)) assign(as.character(plain$breaks), breaks, globalenv())
    changes <- c(changes, list(list(from = call, to = with_breaks(breaks))))
  }
  changes
}

# The first candidate that puts every training row in the band that it was fitted in.
breaks_of <- function(call, bands, fitted, labels, rows) {
  x <- attempt(eval(call$x, rows, scope))
  if (is.null(fitted) || !is.numeric(x) || length(x) != length(fitted)) {
    # Of the rows, mgcv may keep only their range, which is all that a number of bands depends on.
    ends <- if (is.name(call$x)) model$summaries[[as.character(call$x)]]
    count <- if (!length(all.vars(call$breaks)) || is_fixed(text_of(call$breaks))) attempt(eval(call$breaks, scope))
    if (!is.numeric(ends) || length(count) != 1L) return(NULL)
    breaks <- even_breaks(ends, count)
    return(if (all(labels %in% levels(with_x(replace(call, "breaks", list(breaks)), ends)))) breaks)
  }
  candidates <- list()
  # R cuts a column before it drops any rows.
  for (source in list(model$data %or% rows, rows)) {
    whole <- attempt(eval(call$x, source, scope)) %or% x
    stated <- attempt(eval(call$breaks, source, scope))
    candidates <- c(candidates, if (is.numeric(stated)) {
      list(if (length(stated) == 1L) even_breaks(whole, stated) else stated)
    } else if (is.null(call$labels) && length(labels) > 1L) {
      # Bands that are named after their breaks show whether a guess is right.
      shares <- seq(0, 1, length.out = length(labels) + 1L)
      list(even_breaks(whole, length(labels)), quantile(whole, shares, na.rm = TRUE))
    })
  }
  if (!is.numeric(stated) && is.null(call$labels)) {
    candidates <- c(candidates, list(labelled_breaks(labels, x, eval(call$dig.lab %or% 3L, scope))))
  }
  fits <- function(breaks) length(breaks) > 1L && identical(as.character(bands(breaks, rows)), as.character(fitted))
  Find(fits, candidates)
}

# As ?cut describes them.
even_breaks <- function(x, count) {
  ends <- range(x, na.rm = TRUE)
  breaks <- seq.int(ends[1L], ends[2L], length.out = as.integer(count + 1))
  replace(breaks, c(1L, length(breaks)), ends + c(-1, 1) * diff(ends) / 1000)
}

# The numbers in labels such as (17,30], unless one of them may have been rounded to `digits` from something else.
labelled_breaks <- function(labels, x, digits) {
  parts <- unlist(strsplit(gsub("[][() ]", "", labels[!is.na(labels)]), ",", fixed = TRUE))
  breaks <- sort(unique(as.numeric(parts)), na.last = TRUE)
  if (anyNA(breaks)) return(NULL)
  edges <- breaks[is.finite(breaks)]
  is_round <- signif(edges, digits - 1L) == edges | signif(2 * edges, digits - 1L) == 2 * edges | edges %% 1 == 0.5
  is_whole <- all(x %% 1 == 0, na.rm = TRUE) & edges %% 1 == 0
  # 9999, 10000 and 10001 are all labelled 1e+04. A row on the edge tells them apart.
  shows_units <- abs(edges) < 10^digits
  # So does one between 29.99 and 30, which for whole numbers decides the band of every policy at 30.
  is_shown <- !is_whole | edges %in% c(x, range(breaks))
  if (all(is_shown & ifelse(shows_units, is_round | is_whole, is_round & edges %in% x))) breaks
}

with_changed_calls <- function(fit, changes) {
  edit <- function(call) Find(function(change) identical(change$from, call), changes)$to %or% call
  edited <- function(terms) {
    for (name in c("predvars", "predvars.fixed")) attr(terms, name) <- rewritten(attr(terms, name), edit)
    terms
  }
  if (isS4(fit)) attr(fit@frame, "terms") <- edited(attr(fit@frame, "terms"))
  for (part in intersect(c("terms", "pterms"), names(fit))) fit[[part]] <- edited(fit[[part]])
  fit
}
