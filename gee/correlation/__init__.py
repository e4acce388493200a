"""Working correlation structures, one file each."""
