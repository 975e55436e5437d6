package flexmatch_test

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/flexmatch"
)

func FuzzAnyDocumentImportsOrIsRefusedWithALine(f *testing.F) {
	for _, name := range []string{"heist", "joust", "regatta"} {
		text, err := os.ReadFile("testdata/" + name + ".json")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	f.Add([]byte(`{"name":"n","ruleLanguageVersion":"1.0","playerAttributes":[{"name":"a","type":"string","default":"d"}],` +
		`"teams":[{"name":"t","minPlayers":1,"maxPlayers":2}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		imported, err := flexmatch.Import(bytes.NewReader(text), flexmatch.Options{})
		if err == nil {
			if _, err := config.Parse(imported); err != nil {
				t.Fatal(err)
			}
		} else if refusal, ok := errors.AsType[*flexmatch.Error](err); ok &&
			(refusal.Line < 1 || refusal.Line > bytes.Count(text, []byte("\n"))+1 || strings.Contains(refusal.Message, "not valid YAML")) {
			t.Fatal(err)
		}
	})
}
