# The binary form in which values pass between Python and R; session.py is its other half.
# A value is a tag, a length and its items. Doubles travel as their eight bytes.

put_integers <- function(x, connection) writeBin(as.integer(x), connection, size = 4L, endian = "little")
get_integers <- function(connection, n) readBin(connection, "integer", n, size = 4L, endian = "little")

put <- function(x, connection) {
  head <- function(tag) put_integers(c(tag, length(x)), connection)
  if (is.null(x)) {
    head(0L)
  } else if (is.factor(x)) {
    head(5L)
    put_integers(x, connection)
    put(levels(x), connection)
  } else if (is.list(x)) {
    head(6L)
    put(names(x), connection)
    for (item in x) put(item, connection)
  } else if (is.character(x)) {
    head(4L)
    bytes <- lapply(enc2utf8(replace(x, is.na(x), "")), charToRaw)
    put_integers(ifelse(is.na(x), -1L, lengths(bytes)), connection)
    writeBin(as.raw(unlist(bytes)), connection)
  } else if (is.double(x)) {
    head(1L)
    writeBin(as.double(x), connection, size = 8L, endian = "little")
  } else {
    head(if (is.logical(x)) 3L else 2L)
    put_integers(x, connection)
  }
}

get_texts <- function(connection, n) {
  sizes <- get_integers(connection, n)
  texts <- vapply(sizes, function(size) rawToChar(readBin(connection, "raw", max(size, 0L))), "")
  Encoding(texts) <- "UTF-8"
  replace(texts, sizes < 0L, NA)
}

take <- function(connection) {
  head <- get_integers(connection, 2L)
  n <- head[2L]
  switch(head[1L] + 1L,
    NULL,
    readBin(connection, "double", n, size = 8L, endian = "little"),
    get_integers(connection, n),
    as.logical(get_integers(connection, n)),
    get_texts(connection, n),
    {
      codes <- get_integers(connection, n)
      structure(codes, levels = as.character(take(connection)), class = "factor")
    },
    {
      labels <- take(connection)
      setNames(lapply(seq_len(n), function(i) take(connection)), labels)
    }
  )
}
