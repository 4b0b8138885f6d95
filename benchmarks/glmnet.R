# Times glmnet on a stored case.
# Arguments: folder, loss, l1_ratio, tolerance (0: the default).
suppressMessages(library(glmnet))
arguments <- commandArgs(TRUE)
stored <- function(name) file.path(arguments[1], name)
load <- function(name) readBin(stored(name), "double", file.size(stored(name)) / 8)
shape <- load("shape")
X <- if (file.exists(stored("X"))) matrix(load("X"), shape[1]) else
  sparseMatrix(i = load("indices"), p = load("indptr"), x = load("data"), dims = shape, index1 = FALSE)
y <- load("y")
alphas <- load("alphas")
family <- c(squared = "gaussian", logistic = "binomial", multinomial = "multinomial", rows = "mgaussian")[[arguments[2]]]
if (family == "mgaussian") y <- matrix(y, shape[1], byrow = TRUE)
ratio <- as.numeric(arguments[3])
tol <- as.numeric(arguments[4])
if (tol > 0) glmnet.control(thresh = tol, maxit = 1e7)

fit <- if (file.exists(stored("folds"))) {
  folds <- load("folds") + 1
  function() cv.glmnet(X, y, alpha = ratio, lambda = alphas, standardize = FALSE, foldid = folds)$glmnet.fit
} else {
  function() glmnet(X, y, family, alpha = ratio, lambda = alphas, standardize = FALSE)
}
cat("started\n")
times <- c()
while (length(times) < 15 && sum(times) < 1) {
  start <- Sys.time()
  path <- fit()
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
coefs <- if (is.list(path$beta)) do.call(rbind, path$beta) else path$beta
writeBin(as.vector(as.matrix(coefs)), stored("coefs"))
cat(sprintf('{"seconds": %g, "points": %d, "version": "%s"}\n', min(times), ncol(coefs), packageVersion("glmnet")))
