package mirror

// pagesRevision is part of every provider's revision. It changes with the pages'
// templates, so that stored pages are made again.
func pagesRevision() string { return "" }

// providerPages returns the provider's page.
func (e *Editor) providerPages() []derivedFile { return nil }

// rootFiles returns the derived files at the root. They are rendered only after
// root has been read.
func rootFiles(_ *Root, _ Settings) []derivedFile { return nil }
