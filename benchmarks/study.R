# The default study written with glmnet, timed on a few permutations.
# Arguments: folder of a stored case, cores, permutations.
suppressMessages(library(glmnet))
arguments <- commandArgs(TRUE)
stored <- function(name) file.path(arguments[1], name)
load <- function(name) readBin(stored(name), "double", file.size(stored(name)) / 8)
X <- matrix(load("X"), load("shape")[1])
labels <- load("y")
mus <- c(0, 0.1, 0.3, 1, 3)
ridges <- c(0.01, 0.1, 1, 10)

balanced <- function(y) 0.5 / ave(y, y, FUN = length)
stratified <- function(y) (order(order(y, runif(length(y)))) %% 5) + 1

# Held-out scores of the ridge refits on one support, one column for each ridge.
refit <- function(X, y, new, support, ridges) {
  if (!length(support)) return(matrix(0, nrow(new), length(ridges)))
  w <- balanced(y)
  A <- X[, support, drop = FALSE]
  means <- colSums(A * w)
  scales <- sqrt(colSums(t(t(A) - means)^2 * w))
  parts <- svd(t((t(A) - means) / scales) * sqrt(w))
  shrunk <- drop(crossprod(parts$u, y * sqrt(w))) * parts$d / outer(parts$d^2, ridges, "+")
  t((t(new[, support, drop = FALSE]) - means) / scales) %*% parts$v %*% shrunk
}

two_stages <- function(X, y, new) {
  w <- balanced(y)
  spread <- sqrt(drop(w %*% X^2) - drop(w %*% X)^2)
  taus <- 2 * max(abs(drop((w * y) %*% X)) / spread, na.rm = TRUE) * 0.5 * 0.1^(0:10 / 10)
  folds <- stratified(y)
  errors <- 0
  for (fold in 1:5) {
    train <- folds != fold
    inner <- X[train, ]
    held <- X[!train, ]
    path <- glmnet(inner, y[train], weights = balanced(y[train]), lambda = taus / 2)$beta
    errors <- errors + sapply(1:11, function(k) {
      support <- path@i[seq_len(path@p[k + 1] - path@p[k]) + path@p[k]] + 1
      colSums((refit(inner, y[train], held, support, ridges) - y[!train])^2 * w[!train])
    })
  }
  best <- arrayInd(which.min(errors), dim(errors))
  sapply(mus, function(mu) {
    strength <- taus[best[2]] / 2 + mu
    fit <- glmnet(X, y, weights = w, lambda = strength, alpha = 1 - mu / strength)
    refit(X, y, new, fit$beta@i + 1, ridges[best[1]])
  })
}

one_repeat <- function(y) {
  folds <- stratified(y)
  scores <- matrix(0, length(y), length(mus))
  for (fold in 1:5) scores[folds == fold, ] <- two_stages(X[folds != fold, ], y[folds != fold], X[folds == fold, ])
  colSums((sign(scores) != y) * balanced(y))
}

set.seed(0)
targets <- c(list(labels), replicate(as.integer(arguments[3]), sample(labels), simplify = FALSE))
cat("started\n")
start <- Sys.time()
errors <- parallel::mclapply(rep(targets, 3), one_repeat, mc.cores = as.integer(arguments[2]))
seconds <- as.numeric(Sys.time() - start, units = "secs")
true <- rowMeans(sapply(errors[seq(1, length(errors), length(targets))], identity))
cat(sprintf('{"seconds": %g, "errors": [%s]}\n', seconds, paste(true, collapse = ", ")))
