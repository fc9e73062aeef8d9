package config

// StartsLikeURL reports whether text starts as a store's URL does, even if
// mistyped as "s3:/bucket" or "s3//bucket". Such text is never a folder.
func StartsLikeURL(text string) bool { return schemeSlip.MatchString(text) }
