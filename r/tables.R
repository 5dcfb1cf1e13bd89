# Data frames of installed packages, as plain vectors.

package_table <- function(package, name) {
  found <- new.env(parent = emptyenv())
  utils::data(list = name, package = package, envir = found)
  table <- found[[name]]
  if (stats::is.ts(table)) {
    table <- data.frame(year = as.integer(stats::time(table)), count = as.vector(table))
  }
  list(
    row_names = row_names(table),
    columns = lapply(table, as.vector),
    levels = lapply(table, levels)
  )
}

# Integers where R numbers the rows, and text otherwise.
row_names <- function(table) {
  labels <- if (is.data.frame(table)) attr(table, "row.names") else rownames(table)
  if (is.null(labels)) labels <- seq_len(NROW(table))
  if (is.character(labels)) enc2utf8(labels) else labels
}
