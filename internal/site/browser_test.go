package site_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mirrorform/mirrorform/internal/site"
	"github.com/mirrorform/mirrorform/internal/testenv"
)

const (
	homePage     = "index.html"
	providerPage = "registry.example.com/acme/cloud/index.html"
	oddPage      = "registry.example.com/acme/widget/index.html"
	subPath      = "/a%20team/mirror/"
)

// visible counts the elements that a selector finds and a reader sees.
func visible(selector string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).length", selector)
}

// With MIRRORFORM_SCREENSHOTS set to a folder, this test leaves pictures of each
// page there. docs/site.png is provider-1200-light.png with fewer colours.
func TestInChromium(t *testing.T) {
	t.Parallel()
	b, dir := startBrowser(t), t.TempDir()
	pages := map[string][]byte{homePage: sampleHome().Render(), providerPage: sample(500).Render(), oddPage: odd().Render()}
	for name, page := range pages {
		testenv.WriteFile(t, filepath.Join(dir, name), string(page))
	}
	// Like a bucket, this host does not map a folder to its index.html.
	bucket := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, below := strings.CutPrefix(r.URL.EscapedPath(), subPath); below && pages[name] != nil {
			_, _ = w.Write(pages[name])
		} else {
			http.NotFound(w, r)
		}
	})
	secure, plain := httptest.NewTLSServer(bucket), httptest.NewServer(bucket)
	defer secure.Close()
	defer plain.Close()
	base, folder := secure.URL+subPath, "file://"+filepath.ToSlash(dir)+"/"

	for _, step := range []struct {
		name string
		run  func()
	}{
		{"search and links", func() { searchAndFollow(b, base); searchAndFollow(b, folder) }},
		{"copy", func() { copyConfiguration(b, base) }},
		{"address", func() { mirrorAddress(b, plain.URL+subPath, folder) }},
		{"versions", func() { browseVersions(b, base) }},
		{"outside text", func() { outsideTextStaysText(b, base) }},
		{"screens", func() { fitScreens(b, base) }},
		{"no script", func() { withoutScript(b, base) }},
	} {
		t.Run(step.name, func(t *testing.T) {
			b.t, b.requests, b.complaints = t, nil, nil
			b.screen(1200, 800, "light")
			step.run()
			for _, url := range b.requests {
				if !strings.HasSuffix(url, "/index.html") && !strings.HasPrefix(url, "data:") {
					t.Errorf("a page asked for %s", url)
				}
			}
			if len(b.requests) == 0 || len(b.complaints) > 0 {
				t.Errorf("%d requests, and the console says %v", len(b.requests), b.complaints)
			}
		})
	}
}

// searchAndFollow uses only the keyboard.
func searchAndFollow(b *browser, base string) {
	b.open(base + homePage)
	b.expect(visible("#providers li"), "8")
	b.press(strings.Split("/CLOUD", "")...)
	b.expect(visible("#providers li"), "2")
	b.press(strings.Split(" acme/", "")...)
	b.expect(`document.querySelector("[role=status]").innerText`, "Showing 1 of 8.")
	b.navigate(func() { b.press("Tab", "Enter") })
	b.expect("location.href", base+providerPage)
	b.navigate(func() { b.press("Tab", "Enter") })
	b.expect("location.href", base+homePage)
}

func copyConfiguration(b *browser, base string) {
	b.open(base + homePage)
	b.eval(`document.querySelector("button").focus()`)
	b.press("Enter")
	b.expect(`(async () => { while (document.activeElement.innerText === "Copy") await new Promise(r => setTimeout(r, 5)); return document.activeElement.innerText })()`, "Copied")
	b.expect("navigator.clipboard.readText()", strings.ReplaceAll(sampleHome().ClientConfig, site.PlaceholderURL, base))
	b.expect(visible(".hint"), "0")
}

func mirrorAddress(b *browser, plain, folder string) {
	const shown = `document.querySelector("mark").innerText + " " + [...document.querySelectorAll(".hint")].filter(e => e.checkVisibility()).map(e => e.id)`
	b.open(plain + homePage)
	b.expect(shown, plain+" insecure")
	b.open(folder + homePage)
	b.expect(shown, site.PlaceholderURL+" placeholder")
}

func browseVersions(b *browser, base string) {
	b.open(base + providerPage + "#v1.7.0")
	b.expect(`[...document.querySelectorAll("details[open]")].map(e => e.id).join()`, "v13.8.0,v1.7.0")
	b.expect(visible("summary"), "500")
	b.press(strings.Split("/unsigned", "")...)
	b.expect(`[...document.querySelectorAll("summary .mark")].filter(e => e.checkVisibility()).map(e => e.innerText).join()`, "UNSIGNED,ADOPTED")
	b.press("Tab", "Enter")
	b.expect(visible("li .unsigned"), "5")
}

func outsideTextStaysText(b *browser, base string) {
	b.open(base + oddPage)
	b.expect(`document.querySelectorAll("script").length + " " + document.querySelectorAll("img, u").length`, "1 0")
	b.expect(fmt.Sprintf(`[...document.links].filter(a => !a.href.startsWith(%q)).length`, base), "0")
	b.expect(`document.querySelector("summary bdi").textContent`, oddText)
}

func fitScreens(b *browser, base string) {
	for name, page := range map[string]string{"home": homePage, "provider": providerPage, "odd": oddPage} {
		b.open(base + page)
		b.eval(`[...document.querySelectorAll("details")].slice(1, 5).forEach(e => e.open = ` + fmt.Sprint(name == "odd") + ")")
		for _, width := range []int{320, 390, 900, 1200} {
			backgrounds := map[string]bool{}
			for _, scheme := range []string{"light", "dark"} {
				b.screen(width, 1150, scheme)
				backgrounds[b.eval("getComputedStyle(document.body).backgroundColor")] = true
				if dir := os.Getenv("MIRRORFORM_SCREENSHOTS"); dir != "" {
					testenv.WriteFile(b.t, filepath.Join(dir, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), string(b.screenshot()))
				}
			}
			b.expect("document.documentElement.scrollWidth", fmt.Sprint(width))
			// A list clips what overflows it, which the page's width would not show.
			b.expect(`[...document.querySelectorAll(".list")].filter(e => e.scrollWidth > e.clientWidth).length`, "0")
			if len(backgrounds) != 2 {
				b.t.Errorf("%s has the same background in light and dark", name)
			}
		}
	}
}

func withoutScript(b *browser, base string) {
	b.call("Emulation.setScriptExecutionDisabled", params{"value": true})
	b.open(base + homePage)
	b.expect(visible("input, button"), "0")
	b.expect(visible("#providers a, #placeholder"), "9")
	b.expect(`document.querySelector("pre").textContent`, sampleHome().ClientConfig)
	b.open(base + providerPage)
	b.expect(visible("summary"), "500")
	b.eval(`document.querySelectorAll("summary")[1].focus()`)
	b.press("Enter")
	b.expect(visible("li code"), "20")
}
