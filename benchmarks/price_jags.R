# Rscript price_jags.R MODEL COUNTS SWEEPS OUT
# Writes JAGS's draws to OUT and prints the CPU seconds that sampling took after adaptation.
arguments <- commandArgs(trailingOnly = TRUE)
y <- scan(arguments[2], quiet = TRUE)
sweeps <- as.integer(arguments[3])
set.seed(1)

hyperprior <- "
  mu ~ dnorm(0, 0.01)
  tau ~ dgamma(2, 0.5)
  sigma <- 1 / sqrt(tau)"
prep <- "
  for (i in 1:length(y)) {
    theta[i] ~ dnorm(mu, tau)
    y[i] ~ dpois(exp(theta[i]))
  }
  mean <- exp(mu + 0.5 / tau)"
mixture <- "
  for (i in 1:length(y)) {
    z[i] ~ dcat(w)
    y[i] ~ dpois(rate[z[i]])
  }
  left[1] <- 1
  for (k in 1:49) {
    v[k] ~ dbeta(1, alpha)
    w[k] <- v[k] * left[k]
    left[k + 1] <- left[k] * (1 - v[k])
  }
  w[50] <- left[50]
  for (k in 1:50) {
    theta[k] ~ dnorm(mu, tau)
    rate[k] <- exp(theta[k])
  }
  alpha ~ dgamma(2, 0.5)
  mean <- inprod(w, rate)"

inits <- list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = 1, mu = mean(log(y + 0.5)), tau = 1)
if (arguments[1] == "prep") {
  body <- prep
  inits$theta <- log(y + 0.5)
} else {
  body <- mixture
  inits$alpha <- 6
  inits$v <- rep(1 / 7, 49)
  inits$theta <- sample(quantile(log(y + 0.5), ppoints(50), names = FALSE))
  inits$z <- vapply(y, function(count) which.min(abs(inits$theta - log(count + 0.5))), 1L)
}
model <- rjags::jags.model(
  textConnection(paste("model {", hyperprior, body, "}")),
  list(y = y), inits, n.adapt = 500, quiet = TRUE
)
seconds <- system.time(
  draws <- rjags::coda.samples(model, c("mean", "mu", "sigma"), sweeps, progress.bar = "none")
)
utils::write.csv(as.matrix(draws), arguments[4], row.names = FALSE)
cat(seconds[["user.self"]] + seconds[["sys.self"]])
