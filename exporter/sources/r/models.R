# Each package's fit, as one kind of list. A fit gives as many of these as it keeps.
#
#   terms, classes, xlevels, contrasts   its parametric part; `all_terms` also has the variables of any other part
#   offsets, argument                    the code of the formula's offsets, and of the `offset` argument
#   coefficients, covariance, family     or `tree`, or `hinges`
#   predictor                            the linear predictor of `prepare(rows)`, with `offsets` but not `argument`
#   frame, data, summaries, marks        what it remembers of the rows; `marks` are values at which something happens
#   fitted, responses, weights

as_model <- function(fit, lambda = NULL) {
  reader <- if (inherits(fit, "train")) from_caret
    else if (isS4(fit) && any(class(fit) %in% c("glmerMod", "lmerMod", "lmerModLmerTest"))) from_lme4
    else if (inherits(fit, c("glmnet", "cv.glmnet"))) from_glmnet
    else if (inherits(fit, "rpart")) from_rpart
    else if (inherits(fit, "earth")) from_earth
    else if (inherits(fit, "lm")) from_lm
    else refuse(
      "it holds an R ", class(fit)[1L], "; save one fit of glm, lm, glm.nb, gam, bam, glmer, lmer, glmnet, ",
      "cv.glmnet, rpart, earth or caret's train with saveRDS()"
    )
  if (!is.null(lambda) && !identical(reader, from_glmnet)) refuse("only a glmnet fit takes lambda_=; leave it out")
  model <- if (is.null(lambda)) reader(fit) else reader(fit, lambda)
  model$terms <- delete.response(model$terms)
  usual <- list(
    all_terms = model$terms, classes = attr(model$terms, "dataClasses"), prepare = identity,
    offsets = offsets_in(model$terms)
  )
  c(model, usual[setdiff(names(usual), names(model))])
}

offsets_in <- function(terms) unname(variables_of(terms)[attr(terms, "offset")])
sum_of <- function(codes, rows) Reduce(`+`, lapply(codes, function(code) eval(without_frames(code), rows, scope)), 0)

need <- function(package) {
  if (!requireNamespace(package, quietly = TRUE)) refuse("it needs R's package ", package, "; install it")
  setNames(list(as.character(packageVersion(package))), package)
}

refuse_several <- function() {
  refuse(
    "it holds a model whose prediction is not one inverse link of one sum; ",
    "refit with a family such as poisson, Gamma, binomial, nb or tw"
  )
}

# The outcome whose probability a binomial gives: any level of a factor but the first, or the first of two columns.
modelled_class <- function(response) {
  if (is.factor(response)) return(paste(levels(response)[-1L], collapse = " or "))
  if (is.logical(response)) return("TRUE")
  if (NCOL(response) == 2L) c(Filter(nzchar, colnames(response)[1L]), "the first column")[1L]
}

# The terms of a fit that was given a matrix. Each of `products` is a list of code.
terms_of <- function(products, xlevels = NULL) {
  joined <- function(sign, parts) Reduce(function(left, right) call(sign, left, right), parts)
  terms <- terms(as.formula(call("~", joined("+", lapply(products, joined, sign = ":"))), globalenv()))
  names <- names(variables_of(terms))
  structure(terms, dataClasses = setNames(ifelse(names %in% names(xlevels), "factor", "numeric"), names))
}
terms_of_columns <- function(names) terms_of(lapply(names, function(name) list(as.name(name))))

from_lm <- function(fit) {
  is_gam <- inherits(fit, "gam")
  details <- if (is_gam) need("mgcv")
  has_weights <- length(unique(fit[["prior.weights"]])) > 1L
  if (has_weights && any(fit[["offset"]] != 0)) details <- c(details, list(weights = "as well as an offset"))
  if (is_gam) suppressPackageStartupMessages(library(mgcv))
  if (is.list(fit$formula) || is.matrix(fit$coefficients) || !is.null(fit$family$predict)) refuse_several()
  # Some predict methods leave this argument out, so all are made to.
  bare <- fit
  bare$call$offset <- NULL
  family <- family(fit)
  frame <- fit[["model"]]
  list(
    terms = if (is_gam) fit$pterms else terms(fit), all_terms = delete.response(fit$terms),
    xlevels = fit$xlevels, contrasts = fit$contrasts, argument = fit$call$offset %or% frame[["(offset)"]],
    formula = formula(fit), family = family, details = details,
    coefficients = fit$coefficients, covariance = attempt(if (is_gam) fit$Vp else vcov(fit)), smooths = fit[["smooth"]],
    theta = if (is.null(family$getTheta)) fit[["theta"]] else family$getTheta(TRUE),
    deviance = attempt(deviance(fit)), aic = attempt(AIC(fit)),
    modelled_class = modelled_class(attempt(model.response(model.frame(fit)))),
    predictor = function(rows) {
      if (!is_gam) return(predict(bare, rows))
      # mgcv takes every name in the formula for a column, even that of some breaks.
      bare$pred.formula <- formula(terms_of_columns(names(rows)))
      predict.gam(bare, rows, block.size = 10000L)
    },
    frame = frame, data = if (is.data.frame(fit$data)) as.data.frame(fit$data), summaries = fit$var.summary,
    row_names = rownames(frame) %or% names(fit$residuals),
    # A discretised bam was fitted on rounded values, so its fitted values are not quite its predictions.
    fitted = if (is.null(fit$dinfo)) fit$fitted.values,
    responses = fit[["y"]], weights = if (inherits(fit, "glm")) fit$prior.weights else fit[["weights"]]
  )
}

from_lme4 <- function(fit) {
  details <- need("lme4")
  bare <- fit
  bare@call$offset <- NULL
  frame <- fit@frame
  terms <- terms(fit, fixed.only = TRUE)
  coefficients <- lme4::fixef(fit, add.dropped = TRUE)
  estimated <- !is.na(coefficients)
  covariance <- matrix(0, length(estimated), length(estimated))
  covariance[estimated, estimated] <- attempt(as.matrix(vcov(fit))) %or% NA
  list(
    terms = terms, all_terms = delete.response(terms(frame)), classes = attr(terms(frame), "dataClasses"),
    xlevels = .getXlevels(terms, frame), contrasts = attr(lme4::getME(fit, "X"), "contrasts"),
    argument = fit@call$offset, formula = formula(fit), family = family(fit), details = details,
    coefficients = coefficients, covariance = covariance, random = lme4::ranef(fit, condVar = FALSE), aic = AIC(fit),
    modelled_class = modelled_class(model.response(frame)),
    predictor = function(rows) predict(bare, rows, allow.new.levels = TRUE),
    frame = frame, fitted = fit@resp$mu, responses = fit@resp$y, weights = fit@resp$weights
  )
}

from_glmnet <- function(fit, lambda = NULL) {
  details <- need("glmnet")
  is_validated <- inherits(fit, "cv.glmnet")
  path <- if (is_validated) fit$glmnet.fit else fit
  if (inherits(path, "relaxed")) refuse("it is a relaxed fit; refit without relax = TRUE")
  family <- if (inherits(path, "glmnetfit")) path$family
    else if (inherits(path, "elnet")) gaussian()
    else if (inherits(path, "fishnet")) poisson()
    else if (inherits(path, "lognet")) binomial()
    else refuse_several()
  lambda <- lambda %or% if (is_validated) "lambda.1se" else if (length(path$lambda) == 1L) path$lambda
  chosen <- if (is.character(lambda) && lambda %in% c("lambda.min", "lambda.1se")) fit[[lambda]] else as.double(lambda)
  ends <- range(path$lambda)
  if (length(chosen) != 1L || !is.finite(chosen) || chosen < 0) {
    refuse(
      "say which lambda to export, with lambda_= (--lambda): a number from ", signif(ends[1L], 6L), " to ",
      signif(ends[2L], 6L), if (is_validated) ", 'lambda.min' or 'lambda.1se'"
    )
  }
  coefficients <- as.matrix(coef(path, s = chosen))[, 1L]
  given <- names(coefficients)[-1L]
  # model.matrix makes a column of ones, which glmnet leaves at 0.
  coefficients <- coefficients[c(TRUE, given != "(Intercept)" | coefficients[-1L] != 0)]
  columns <- names(coefficients)[-1L]
  if (anyDuplicated(columns) || !all(nzchar(columns))) refuse("give each column of x a name of its own, and refit")
  # As in predict, a lambda beyond the path means its end.
  used <- sprintf("%.15g", min(max(chosen, ends[1L]), ends[2L]))
  nearest <- which.min(abs(path$lambda - chosen))
  list(
    terms = terms_of_columns(columns), matrix_columns = columns, family = family, coefficients = coefficients,
    details = c(details, lambda = if (lambda %in% names(fit)) paste0(used, " (", lambda, ")") else used),
    penalised = TRUE, forgets_offset = isTRUE(path$offset), offset_code = fit$call$offset,
    modelled_class = path$classnames[2L],
    # What it keeps of its rows. A deviance is known only for a lambda on the path.
    record = list(
      rows = path$nobs, y = fit$call$y, weights = fit$call$weights, null = path$nulldev,
      lambda = path$lambda[nearest], deviance = (1 - path$dev.ratio[nearest]) * path$nulldev
    ),
    predictor = function(rows, s = chosen) {
      rows[setdiff(given, columns)] <- 1
      predict(path, as.matrix(rows[given]), s = s, newoffset = numeric(nrow(rows)))
    }
  )
}

from_rpart <- function(fit) {
  details <- need("rpart")
  classes <- attr(fit, "ylevels")
  if (length(classes) > 2L) refuse("the tree has ", length(classes), " classes; fit one for each, and combine them")
  family <- switch(fit$method,
    anova = gaussian(),
    poisson = poisson(),
    # A pure leaf has no logit.
    class = binomial("identity"),
    refuse("the tree's method is '", fit$method, "'; refit with method = 'anova', 'poisson' or 'class'")
  )
  nodes <- fit$frame
  values <- if (is.null(classes)) nodes$yval else nodes$yval2[, 1L + 2L * length(classes)]
  numbered <- fit
  numbered$frame$yval <- seq_len(nrow(nodes))
  splits <- fit$splits %or% matrix(0, 0L, 4L)
  offsets <- if (is.null(classes)) offsets_in(fit$terms) else list()
  if (fit$method == "poisson" && !length(offsets)) details$predicts <- "claims for each unit of exposure"
  list(
    terms = fit$terms, xlevels = attr(fit, "xlevels"), offsets = offsets, formula = formula(fit$terms),
    family = family, details = details, modelled_class = classes[2L], takes_exposure = !length(offsets),
    tree = list(
      numbers = as.double(rownames(nodes)), is_split = nodes$var != "<leaf>", rows = nodes$n,
      values = family$linkfun(as.double(values)), rivals = nodes$ncompete, surrogates = nodes$nsurrogate,
      counts = splits[, 1L], kinds = splits[, 2L], points = splits[, 4L], use_surrogates = fit$control$usesurrogate,
      directions = lapply(seq_len(NROW(fit$csplit)), function(row) fit$csplit[row, ] - 2L)
    ),
    reads = as.character(rownames(splits)), marks = split(splits[, 4L], as.character(rownames(splits))),
    reached = function(rows) predict(numbered, rows, type = "vector"),
    predictor = function(rows) {
      mean <- if (is.null(classes)) predict(fit, rows) else predict(fit, rows, type = "prob")[, length(classes)]
      family$linkfun(as.double(mean)) + sum_of(offsets, rows)
    },
    frame = if (is.data.frame(fit[["model"]])) fit[["model"]]
  )
}

from_earth <- function(fit) {
  details <- need("earth")
  coefficients <- fit$glm.coefficients %or% fit$coefficients
  if (ncol(coefficients) > 1L) refuse_several()
  columns <- colnames(fit$dirs)
  if (!is.null(fit$call$offset)) refuse("earth forgets an offset argument; refit with offset() in the formula")
  if (is.null(fit$terms) && !identical(columns, rownames(fit$modvars))) {
    refuse("earth was given factors in x, and keeps their levels only for a formula; refit with a formula")
  }
  terms <- fit$terms %or% terms_of_columns(columns)
  ordered <- names(which(attr(terms, "dataClasses") == "ordered"))
  kept <- function(part) part[fit$selected.terms, , drop = FALSE]
  list(
    terms = terms, xlevels = fit$xlevels, contrasts = setNames(as.list(rep("contr.poly", length(ordered))), ordered),
    formula = formula(terms), family = fit$glm.list[[1L]]$family %or% gaussian(), details = details,
    modelled_class = if (length(fit$levels) == 2L && !is.numeric(fit$levels)) as.character(fit$levels[2L]),
    hinges = list(coefficients = as.double(coefficients), signs = as.double(kept(fit$dirs)), knots = kept(fit$cuts)),
    reads = columns, design_columns = columns,
    marks = split(fit$cuts[fit$dirs != 0], columns[col(fit$dirs)[fit$dirs != 0]]),
    predictor = function(rows) predict(fit, if (is.null(fit$terms)) rows[columns] else rows, type = "link")
  )
}

from_caret <- function(fit) {
  final <- fit$finalModel
  if (inherits(final, "train") || !inherits(final, c("lm", "glmnet", "rpart", "earth"))) {
    refuse(
      "caret's final model is an R ", class(final)[1L],
      "; train with the method glm, lm, glm.nb, glmStepAIC, glmnet, rpart or earth"
    )
  }
  if (inherits(fit, "train.recipe")) refuse("caret was given a recipe; train with a formula")
  model <- as_model(final, if (inherits(final, "glmnet")) final$lambdaOpt)
  # caret hands on the offset's values, and only its own call has the code.
  if (!is.null(model$argument)) model$argument <- fit$call$offset %or% model$argument
  model$offset_code <- fit$call$offset
  model$matrix_columns <- NULL
  if (is.null(fit$terms)) {
    if (!is.null(fit$preProcess)) refuse("caret's preProcess is read only with a formula; train with one")
    return(model)
  }
  if (length(model$smooths)) refuse("caret wrote the smooths of this GAM; fit it with mgcv's gam")
  terms <- delete.response(fit$terms)
  inner <- model
  columns <- unquoted(fit$coefnames)
  standard <- standardising(fit$preProcess, inner)
  model <- on_design(inner, terms, fit$xlevels, fit$contrasts, columns, standard)
  model$formula <- formula(fit$terms)
  if (length(offsets_in(terms))) model$details$offset <- "caret left the formula's offset() out of the fit"
  model$data <- if (is.data.frame(fit$trainingData)) as.data.frame(fit$trainingData)
  model$frame <- if (!is.null(model$data)) attempt(model.frame(terms, model$data, na.action = na.omit))
  if (NROW(model$frame) == length(inner$fitted)) {
    model$frame[["(offset)"]] <- inner$frame[["(offset)"]]
    model[c("fitted", "responses", "weights")] <- list(inner$fitted, inner$responses, inner$weights)
  } else if (!is.null(model$argument)) {
    model$frame <- NULL
  }
  model$row_names <- rownames(model$frame)
  model
}

standardising <- function(steps, inner) {
  allowed <- c("ignore", "remove", if (!is.null(inner$coefficients)) c("center", "scale"))
  if (length(others <- setdiff(names(Filter(length, steps$method)), allowed))) {
    refuse("caret's preProcess step '", others[1L], "' cannot be exported; train without it")
  }
  list(centres = steps$mean, spreads = steps$std)
}

# A model of some columns of a design matrix, as a model of the variables that the matrix was made from.
# `columns` are all but the intercept, and `own` gives the one behind each of the inner model's variables.
on_design <- function(inner, terms, xlevels, contrasts, columns, standard = NULL, own = NULL) {
  inputs <- unquoted(names(variables_of(inner$terms)))
  places <- match(own %or% inputs, columns)
  if (anyNA(places)) refuse("its column '", inputs[is.na(places)][1L], "' is not one that the formula makes")
  each <- function(values, otherwise) {
    found <- as.double(values)[match(inputs, unquoted(names(values)))]
    replace(found, is.na(found), otherwise)
  }
  centres <- each(standard$centres, 0)
  spreads <- each(standard$spreads, 1)
  model <- inner[setdiff(names(inner), c("frame", "data", "row_names", "fitted", "responses", "weights", "covariance"))]
  model[c("terms", "all_terms", "classes", "xlevels", "contrasts", "offsets", "design_columns")] <-
    list(terms, terms, attr(terms, "dataClasses"), xlevels, contrasts, list(), columns)
  model$prepare <- function(rows) {
    frame <- model.frame(terms, rows, xlev = xlevels, na.action = na.pass)
    x <- model.matrix(terms, frame, contrasts.arg = contrasts)[, -1L, drop = FALSE][, places, drop = FALSE]
    setNames(as.data.frame(scale(x, centres, spreads)), inputs)
  }
  if (!attr(terms, "intercept")) refuse("its formula has no intercept, yet caret fitted one; train without the 0 or -1")
  if (is.null(inner$coefficients)) return(model)

  if (length(inner$coefficients) != length(inputs) + 1L) refuse("its final model is not a line in its columns")
  # The matrix from the inner coefficients to those of the whole design.
  mapping <- matrix(0, length(columns) + 1L, length(inputs) + 1L)
  mapping[1L, ] <- c(1, -centres / spreads)
  mapping[cbind(places + 1L, seq_along(inputs) + 1L)] <- 1 / spreads
  known <- function(x) replace(x, is.na(x), 0)
  model$coefficients <- setNames(drop(mapping %*% known(inner$coefficients)), c("(Intercept)", columns))
  model$coefficients[places[is.na(inner$coefficients[-1L])] + 1L] <- NA
  if (!is.null(inner$covariance)) model$covariance <- mapping %*% known(inner$covariance) %*% t(mapping)
  model
}
