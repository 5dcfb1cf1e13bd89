# Drive BMS::bms through its hooks for custom samplers and priors.
#
# `data` is a small matrix, response first, with the cross-products of the user's table. BMS needs
# the true number of rows and the total sum of squares only in its g-prior, which is built here.

constant_g <- function(g, rows, total) {
  BMS:::.gprior.constg.init(g = g, N = rows, K = NA, yty = total)
}

run_bms <- function(data, start, steps, sampler, g_prior, log_prior, full_ols) {
  withCallingHandlers(
    BMS::bms(
      data,
      burn = 0, iter = steps, nmodel = 0, mcmc = sampler, g = g_prior,
      mprior = list(mp.mode = "custom", mp.msize = NA, pmp = log_prior),
      user.int = FALSE, start.value = start, g.stats = FALSE, force.full.ols = full_ols
    ),
    # This concerns all columns together. The caller has checked the legal models.
    warning = function(condition) {
      if (grepl("rank-deficient", conditionMessage(condition))) invokeRestart("muffleWarning")
    }
  )
}

# Fit each model, a logical column of `present`. BMS's own store of models takes quadratic time,
# so its results are recorded as its g-prior computes them.
fit_listed <- function(data, rows, g, total, present) {
  count <- ncol(present)
  columns <- seq_len(nrow(present))
  g_prior <- constant_g(g, rows, total)
  posterior <- g_prior$lprobcalc$lprob.all
  model <- 1L
  # Flat vectors, since keeping thousands of small objects alive slows all of R's allocation.
  log_likelihood <- residual <- numeric(count)
  coefficients <- inverse_diagonal <- mean <- square <- numeric(sum(present))
  filled <- 0L

  g_prior$lprobcalc$lprob.all <- function(ymy, k, bhat, diag.inverse, ...) {
    result <- posterior(ymy, k, bhat, diag.inverse)
    log_likelihood[[model]] <<- result$lprob
    residual[[model]] <<- ymy
    if (k > 0) {
      at <- (filled + 1L):(filled + k)
      coefficients[at] <<- bhat
      inverse_diagonal[at] <<- diag.inverse
      mean[at] <<- result$b1new
      square[at] <<- result$b2new
      filled <<- filled + k
    }
    result
  }
  # BMS uses this only to decide on a proposal, and every one must be accepted.
  g_prior$lprobcalc$just.loglik <- function(...) 1e300
  next_model <- function(...) {
    model <<- model + 1L
    draw <- present[, model]
    list(mnewdraw = draw, positionnew = columns[draw])
  }
  run_bms(data, present[, 1], count - 1, next_model, g_prior, function(...) 0, full_ols = TRUE)
  mget(c("log_likelihood", "residual", "coefficients", "inverse_diagonal", "mean", "square"))
}

# One chain of BMS's sampler over terms. Returns a logical matrix with a column for each step.
#
# `term_of` gives each column's term, `terms + 1` if it is always in and `terms + 2` if never.
# `requires` has a row (term, parent) for each rule of heredity.
run_chain <- function(data, rows, g, total, term_of, requires, most_columns, size_log_weights,
                      term_log_weights, dilution, start, steps, seed) {
  terms <- length(start)
  columns <- seq_along(term_of)
  first_column <- match(seq_len(terms), term_of)
  column_of <- c(0, first_column)
  children <- requires[, 1]
  parents <- requires[, 2]
  heredity <- length(children) > 0
  gram <- crossprod(data[, -1])
  propose <- BMS:::.rev.jump
  # From the empty or the full model a swap becomes a birth or a death, which doubles the rate
  # of leaving. BMS does not correct for that; doubling these two weights does.
  ends <- c(1, terms + 1)
  size_log_weights[ends] <- size_log_weights[ends] + log(2)

  log_weight <- function(chosen, positions) {
    if (length(positions) > most_columns || (heredity && any(chosen[children] > chosen[parents]))) {
      return(-Inf)
    }
    weight <- size_log_weights[[sum(chosen) + 1]] + sum(term_log_weights * chosen)
    if (dilution == 0) {
      return(weight)
    }
    weight + dilution * determinant(gram[positions, positions, drop = FALSE])$modulus[[1]]
  }

  start_draw <- c(start, 1, 0)[term_of]
  proposed_weight <- log_weight(start, columns[start_draw == 1])
  visited <- matrix(FALSE, terms, steps + 1)
  step <- 0L
  sampler <- function(molddraw, ...) {
    # BMS reseeds from the clock just before its first proposal.
    if (step == 0L) use_seed(seed)
    step <<- step + 1L
    current <- molddraw[first_column]
    visited[, step] <<- current == 1
    # Caps are left to the prior, because BMS's own handling of them biases the chain.
    move <- propose(molddraw = current, K = terms)
    draw <- c(move$mnewdraw, 1, 0)[term_of]
    positions <- columns[draw == 1]
    proposed_weight <<- log_weight(move$mnewdraw, positions)
    if (proposed_weight == -Inf) {
      # BMS fits a proposal before it rejects it, and an illegal model may be singular.
      return(list(mnewdraw = molddraw, positionnew = columns[molddraw == 1], addi = 0, dropi = 0))
    }
    list(
      mnewdraw = draw, positionnew = positions,
      addi = column_of[[move$addi + 1]], dropi = column_of[[move$dropi + 1]]
    )
  }
  # BMS's quick updates move one column at a time.
  grouped <- anyDuplicated(term_of[term_of <= terms]) > 0
  log_prior <- function(...) proposed_weight
  run_bms(data, start_draw, steps + 1, sampler, constant_g(g, rows, total), log_prior, grouped)
  visited[, -1, drop = FALSE]
}
