package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/mirrorform/mirrorform/internal/provider"
	"github.com/mirrorform/mirrorform/internal/report"
)

// A client asks for its own GOOS and GOARCH, so no other name is ever wanted.
var (
	systems = []string{"linux", "darwin", "windows", "freebsd", "openbsd", "netbsd", "solaris", "illumos", "dragonfly", "aix", "android", "zos"}
	arches  = []string{"amd64", "arm64", "arm", "386", "ppc64le", "ppc64", "s390x", "riscv64", "loong64", "mips", "mipsle", "mips64", "mips64le"}

	otherNames = map[string]string{
		"macos": "darwin", "mac": "darwin", "osx": "darwin", "macosx": "darwin", "win": "windows", "win32": "windows", "win64": "windows",
		"ubuntu": "linux", "alpine": "linux", "debian": "linux",
		"x86_64": "amd64", "x64": "amd64", "aarch64": "arm64", "armv8": "arm64",
		"x86": "386", "i386": "386", "i686": "386", "armv6": "arm", "armv7": "arm", "armv7l": "arm", "armhf": "arm",
	}
	separators = regexp.MustCompile(`[-/_\s]+`)
)

// ParsePlatform parses a platform that a person typed. For one that no client
// runs on, the error is a *report.Problem that suggests the likely one.
func ParsePlatform(s string) (provider.Platform, error) {
	p, err := provider.ParsePlatform(strings.TrimSpace(s))
	if err == nil && slices.Contains(systems, p.OS) && slices.Contains(arches, p.Arch) {
		return p, nil
	}
	remedy := "write OS_ARCH as `terraform version` prints it, such as linux_amd64, darwin_arm64 or windows_amd64"
	system, arch, _ := strings.Cut(separators.ReplaceAllString(strings.ToLower(strings.TrimSpace(s)), "_"), "_")
	system, arch = nearest(cmp.Or(otherNames[system], system), systems), nearest(cmp.Or(otherNames[arch], arch), arches)
	switch {
	case system != "" && arch != "":
		remedy = fmt.Sprintf("did you mean %s_%s?", system, arch)
	case strings.Contains(s, ","):
		remedy = "put the list in brackets, as in [linux_amd64, darwin_arm64]"
	}
	return provider.Platform{}, report.Errorf(report.Mistake, remedy, "%.60q is not a platform that a client runs on", s)
}

func (l *loader) platforms(n *yaml.Node) Platforms {
	if n == nil {
		return Platforms{}
	}
	platforms := Platforms{At: l.at(n)}
	items := l.nonEmptyList(n, "platforms")
	for _, item := range items {
		text, ok := l.text(item, "a platform")
		if !ok {
			continue
		}
		if strings.EqualFold(text, "all") {
			if platforms.All = true; len(items) > 1 {
				l.mistake(item, "write `platforms: all`, or list platforms", "all cannot be listed beside other platforms")
			}
		} else if p, err := ParsePlatform(text); err != nil {
			l.add(report.From(err, report.Problem{At: l.at(item)}))
		} else {
			platforms.List = append(platforms.List, p)
		}
	}
	slices.SortFunc(platforms.List, provider.Platform.Compare)
	platforms.List = slices.Compact(platforms.List)
	return platforms
}
