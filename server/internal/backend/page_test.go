package backend

import "testing"

func TestWhatAPageIs(t *testing.T) {
	const trace = "Uncaught Error: no database in /srv/hook.php:3\nStack trace:\n#0 {main}\n  thrown in "
	for body, want := range map[string]bool{
		"<html><head><meta http-equiv=refresh content=0>":           true,
		"\uFEFF\r\n <HTML lang=en>":                                 true,
		"<!doctype html><title>Just a moment</title>":               true,
		`<!DOCTYPE HTML PUBLIC "-//IETF//DTD HTML 2.0//EN">`:        true,
		"<?xml version='1.0'?>\n<!-- a > b -->\n<html xmlns='x'>ok": true,

		"<head><title>Sign in</title></head>":                           true,
		"<title>Sign in</title><form></form>":                           true,
		"<BODY>Sign in</BODY>":                                          true,
		"<meta http-equiv=refresh content='0;/login'/>":                 true,
		"<!-- filter -->\n<script>location.reload()</script>":           true,
		"<h1>Sign in</h1></body></html>":                                true,
		"<br />\n<b>Deprecated</b>: old<br />\n<!DOCTYPE html><p>Login": true,

		"Warning: x in a.php on line 3\n<!DOCTYPE html><html><body>Login":                            true,
		"PHP Notice:  x in a.php on line 3\n\nDeprecated: y in a.php on line 4\n<title>Login":        true,
		"Warning: x in a.php on line 3\n\nCall Stack:\n 1. {main}() a.php:0\n<html>Login":            true,
		"<br />\n<b>Warning</b>: x in <b>a.php</b> on line <b>3</b><br />\n<head><title>Login<body>": true,

		"<br />\n<b>Fatal error</b>:  " + trace + "<b>/srv/hook.php</b> on line <b>3</b><br />\n": true,
		"\nFatal error: " + trace + "/srv/hook.php on line 3\n":                                   true,
		"PHP Parse error:  syntax error in /srv/hook.php on line 9":                               true,
		`{"parcel":<br />` + "\n<b>Parse error</b>:  syntax error":                                true,
		"<br />\n<font size='1'><table><tr><th><span>( ! )</span> Fatal error: " + trace:          true,

		"":                                  false,
		"<":                                 false,
		"<!doctype>":                        false,
		"<!-- html -->":                     false,
		"<b>parcel 7</b>":                   false,
		"<p>parcel 7</p><script></script>":  false,
		"<htmlReceipt>7</htmlReceipt>":      false,
		"<!DOCTYPE receipt><receipt/>":      false,
		`{"invoice":"<html></html>"}`:       false,
		"your invoice: <html>7</html>":      false,
		"<receipt><html>7</html></receipt>": false,
		"<data><title>Emma</title></data>":  false,

		"<br />\n<b>Warning</b>: old in <b>hook.php</b> on line <b>3</b><br />\nparcel 7": false,
		"Fatal error: a novel, in parcel 7":                                               false,
		"shipped Fatal error: a novel, on line 3 of the order":                            false,
		`{"giftNote":"<b>Fatal error</b>: you are 40"}`:                                   false,

		"Warning: fragile. Your invoice: <html>7</html>":                    false,
		`{"log":"Warning: x in a.php on line 3\n<html>"}`:                   false,
		"Warning: x in a.php on line 3\n" + `{"invoice":"<html></html>"}`:   false,
		"<br />\n<b>Warning</b>: x<br />\n" + `{"invoice":"<html></html>"}`: false,
	} {
		if got := isPage(body); got != want {
			t.Errorf("isPage(%q) is %t", body, got)
		}
	}
}
