package provider

import (
	"regexp"
	"slices"
	"strings"
)

// ExecutableName is terraform-provider-TYPE, the start of every file name of a release.
func (a Address) ExecutableName() string { return "terraform-provider-" + a.Type }

// ArchiveName is terraform-provider-TYPE_VERSION_OS_ARCH.zip.
func (a Address) ArchiveName(v Version, p Platform) string {
	return a.ExecutableName() + "_" + v.String() + "_" + p.String() + ".zip"
}

// SumsName is terraform-provider-TYPE_VERSION_SHA256SUMS.
func (a Address) SumsName(v Version) string {
	return a.ExecutableName() + "_" + v.String() + "_SHA256SUMS"
}

// SignatureName is the name of the detached signature of the sums.
func (a Address) SignatureName(v Version) string { return a.SumsName(v) + ".sig" }

// ParseArchiveName reads a name that a client takes for a packed package of a.
// Letter case does not matter; the version keeps its own.
func (a Address) ParseArchiveName(name string) (Version, Platform, bool) {
	prefix, suffix := a.ExecutableName()+"_", ".zip"
	if len(name) <= len(prefix)+len(suffix) ||
		!strings.EqualFold(name[:len(prefix)], prefix) || !strings.EqualFold(name[len(name)-len(suffix):], suffix) {
		return Version{}, Platform{}, false
	}
	version, platform, _ := strings.Cut(name[len(prefix):len(name)-len(suffix)], "_")
	v, versionErr := ParseVersion(version)
	p, platformErr := ParsePlatform(platform)
	return v, p, versionErr == nil && platformErr == nil
}

// IsExecutable reports whether a client would run a top-level file of this name.
func (a Address) IsExecutable(name string) bool {
	rest, ok := strings.CutPrefix(name, a.ExecutableName())
	return ok && !strings.Contains(rest, "/") && (rest == "" || rest[0] == '_' || rest[0] == '.')
}

var (
	namedType    = regexp.MustCompile(`^terraform-provider-([^_.]+?)(_|-v?\d+\.\d)`)
	namedVersion = regexp.MustCompile(`\d+\.\d+\.\d+`)
	namedSystem  = regexp.MustCompile(`^(linux|darwin|windows|freebsd|openbsd|netbsd|solaris)$`)
	namedArch    = regexp.MustCompile(`^(amd64|arm64|arm|386|ppc64le|s390x|riscv64)$`)
	nameWord     = regexp.MustCompile(`[a-z0-9]+`)
)

// CouldName reports whether a file name that a registry gives can belong to this
// package. The name is the only thing that ties a line of signed sums to a
// package, and the registry's reply is not signed. So a name may be unusual, but
// it must not spell out another type, version or platform: otherwise a genuine
// old release could be passed off as a new one.
func (a Address) CouldName(name string, v Version, p Platform) bool {
	if namedV, namedP, ok := a.ParseArchiveName(name); ok {
		return strings.EqualFold(namedV.String(), v.String()) && namedP == p
	}
	name = strings.ToLower(name)
	if m := namedType.FindStringSubmatch(name); m != nil && m[1] != a.Type {
		return false
	}
	if strings.HasSuffix(name, "manifest.json") || a.namesOtherPlatform(name, v, p) {
		return false
	}
	if at := namedVersion.FindStringIndex(name); at != nil {
		rest, ok := strings.CutPrefix(name[at[0]:], strings.ToLower(v.String()))
		return ok && (rest == ".zip" || strings.HasPrefix(rest, "_") || strings.HasPrefix(rest, "-"+p.OS))
	}
	return name != ""
}

// namesOtherPlatform looks at the words of a lower-case name that are not part of the type or version.
func (a Address) namesOtherPlatform(name string, v Version, p Platform) bool {
	own := nameWord.FindAllString(strings.ToLower(a.Type+" "+v.String()), -1)
	for _, word := range nameWord.FindAllString(name, -1) {
		if i := slices.Index(own, word); i >= 0 {
			own = slices.Delete(own, i, i+1)
		} else if namedSystem.MatchString(word) && word != p.OS || namedArch.MatchString(word) && word != p.Arch {
			return true
		}
	}
	return false
}
