# Make a result of bms() for BMS's own functions.

# A copy of bms() that finds these repairs before BMS's own helpers. Nothing installed changes.
delayedAssign("repaired_bms", {
  repairs <- list(
    # bms() reseeds from the clock.
    set.seed = function(...) NULL,
    .iterenum.KgtN = next_within_cap,
    .choose.gprior = uncached_g_prior
  )
  copy <- BMS::bms
  environment(copy) <- list2env(repairs, parent = asNamespace("BMS"))
  copy
})

# BMS's version overflows the stack on few rows, and forgets fixed regressors in its size cap.
next_within_cap <- function(molddraw, maxk, oldk, ...) {
  room <- maxk - (oldk - sum(molddraw))
  repeat {
    molddraw <- BMS:::.iterenum(molddraw)$mnewdraw
    if (sum(molddraw) <= room) break
  }
  # Any added column makes BMS fit the model afresh.
  list(mnewdraw = molddraw, positionnew = which(molddraw == 1), addi = 1, dropi = 0)
}

# While sampling, EBL and hyper-g answer from a cache that may hold another model's numbers.
uncached_g_prior <- function(...) {
  prior <- BMS:::.choose.gprior(...)
  posterior <- prior$lprobcalc$lprob.all
  if (!prior$is.constant) {
    prior$lprobcalc$lprob.all <- function(...) {
      assign("k.current", -1, envir = environment(posterior))
      posterior(...)
    }
  }
  prior
}

make_fit <- function(values, column_names, row_labels, g, fixed, mprior, size, nmodel, mcmc,
                     burn, iter, seed) {
  dimnames(values) <- list(row_labels, column_names)
  data <- as.data.frame(values)
  bms <- repaired_bms
  use_seed(seed)
  # With the options written into the call, the fit prints as if the user had typed it.
  eval(bquote(bms(
    data,
    burn = .(burn), iter = .(iter), nmodel = .(nmodel), mcmc = .(mcmc), g = .(g),
    mprior = .(mprior), mprior.size = .(size), user.int = FALSE, fixed.reg = .(fixed)
  )))
}

# BMS's log Bayes factors for its best models, beside what determines them.
audit_fit <- function(fit) {
  data <- scale(as.matrix(fit$arguments$X.data), scale = FALSE)
  total <- sum(data[, 1]^2)
  present <- fit$topmod$bool_binary() == 1
  best <- seq_len(min(ncol(present), 20))
  audit <- function(model) {
    draw <- present[, model]
    left <- sum(qr.resid(qr(data[, c(FALSE, draw), drop = FALSE], tol = 0), data[, 1])^2)
    log_prior <- fit$mprior.info$pmp(ki = sum(draw), mdraw = draw)
    c(sum(draw), left / total, fit$topmod$lik()[[model]] - log_prior)
  }
  found <- vapply(best, audit, numeric(3))
  list(
    columns = found[1, ],
    residual = found[2, ],
    log_bayes_factor = found[3, ] + (nrow(data) - 1) / 2 * log(total),
    moments = c(fit$info$b1mo, fit$info$b2mo) / fit$info$cumsumweights
  )
}
