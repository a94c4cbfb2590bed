"""Operations on arrays, one file per family, each forward beside its backward."""
