package config

import _ "embed" // for Schema

// Schema is the manifest's JSON Schema, for editors. It describes the usual
// spelling: Load also accepts other letter case, and checks much that a schema cannot.
//
//go:embed schema.json
var Schema []byte
