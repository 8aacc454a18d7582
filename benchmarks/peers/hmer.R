# Rscript hmer.R FOLDER fits hmer's default emulators to the task there, and writes its answer.
suppressMessages(library(hmer))
setwd(commandArgs(trailingOnly = TRUE)[1])
read <- function(file, prefix) {
  table <- read.table(file)
  setNames(table, sprintf("%s%02d", prefix, seq_along(table)))
}
inputs <- read("inputs", "x")
values <- read("values", "y")
test <- read("test", "x")
ranges <- lapply(inputs, function(column) c(0, 1))
set.seed(0)
seconds <- system.time(
  emulators <- emulator_from_data(cbind(inputs, values), names(values), ranges, verbose = FALSE)
)
save <- function(table, file) write.table(table, file, row.names = FALSE, col.names = FALSE)
save(sapply(emulators, function(each) each$get_exp(test)), "mean")
save(sapply(emulators, function(each) sqrt(each$get_cov(test))), "sd")
save(seconds[["user.self"]] + seconds[["sys.self"]], "fit")
