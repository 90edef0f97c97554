package active

import "testing"

func TestWhichSpellingsAreOnePerson(t *testing.T) {
	for spellings, same := range map[[2]string]bool{
		{"Ann@Example.com", "ann@example.COM"}: true,
		{"Οδυσσευς", "ΟΔΥΣΣΕΥΣ"}:               true,
		{"Zo\u00eb", "ZOE\u0308"}:              true,
		{"Işık", "IŞIK"}:                       true,
		{"Zoë", "Zoe"}:                         false,
		{"Strauß", "Strauss"}:                  false,
	} {
		if got := foldCase(spellings[0]) == foldCase(spellings[1]); got != same {
			t.Errorf("%q: one person is %v, want %v", spellings, got, same)
		}
	}
}
