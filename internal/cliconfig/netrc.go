package cliconfig

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

type login struct{ user, password string }

// Login returns the netrc entry for a host name. With a port, an entry that
// names the port is preferred. A default entry is never used, as it would send
// a secret to any host.
func (c *Config) Login(hostname string) (user, password string, ok bool) {
	hostname = strings.ToLower(hostname)
	l, ok := c.logins[hostname]
	if bare, _, err := net.SplitHostPort(hostname); !ok && err == nil {
		l, ok = c.logins[bare]
	}
	return l.user, l.password, ok
}

func (c *Config) readNetrc() error {
	path := os.Getenv("NETRC")
	if home, err := os.UserHomeDir(); path == "" && err == nil {
		path = filepath.Join(home, ".netrc")
		if windows := filepath.Join(home, "_netrc"); runtime.GOOS == "windows" && exists(windows) {
			path = windows
		}
	}
	// Docker leaves a folder where it was asked to mount a missing file.
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || (err == nil && info.IsDir()) {
		return nil
	}
	text, err := readText(path)
	if err != nil {
		return unreadable(path, "netrc", err)
	}
	c.logins = parseNetrc(text)
	return nil
}

var (
	netrcWord   = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\S+`)
	netrcEscape = regexp.MustCompile(`\\(.)`)
)

// parseNetrc keeps the first entry for each machine.
func parseNetrc(text string) map[string]login {
	logins := map[string]login{}
	var machine, keyword string
	var inMacro bool
	for line := range strings.Lines(text) {
		if inMacro {
			inMacro = strings.TrimSpace(line) != ""
			continue
		}
		for _, word := range netrcWord.FindAllString(line, -1) {
			if keyword == "" {
				if inMacro = word == "macdef"; inMacro || word[0] == '#' {
					break
				}
				if keyword = word; word == "default" {
					machine, keyword = "", ""
				}
				continue
			}
			if len(word) > 1 && word[0] == '"' && word[len(word)-1] == '"' {
				word = netrcEscape.ReplaceAllString(word[1:len(word)-1], "$1")
			}
			switch entry := logins[machine]; keyword {
			case "machine":
				machine = strings.ToLower(word)
				if _, repeated := logins[machine]; repeated {
					machine = ""
				}
			case "login":
				logins[machine] = login{word, entry.password}
			case "password":
				logins[machine] = login{entry.user, word}
			}
			keyword = ""
		}
	}
	delete(logins, "") // what followed default or a repeated machine
	return logins
}
