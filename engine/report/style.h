#pragma once

#include <string_view>

namespace quantscope::html {

/// c0 to c6 are Okabe and Ito's colours, as in the window.
constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --page: #f4f5f7; --card: #fff; --line: #e1e4e9; --axis: #b9bfc9;
  --text: #1b1f26; --muted: #5d6673; --accent: #0072b2; --tint: #dcecf7; --warning: #a84a00; }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #16181d; --card: #1f232a; --line: #2f343d; --axis: #4c5461; --text: #e6e9ee;
    --muted: #9aa3b0; --accent: #56b4e9; --tint: #1f3a4d; --warning: #f0a640; } }
* { box-sizing: border-box; }
body { margin: 0 auto; padding: 32px 20px; max-width: 1180px; background: var(--page);
  color: var(--text); font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 26px; }
h2 { margin: 28px 0 10px; font-size: 17px; }
p { margin: 4px 0; }
a { color: var(--accent); text-decoration: none; }
a:hover { text-decoration: underline; }
.muted, figcaption span, dt, dd small, footer, th, .kept td { color: var(--muted); }
.warning { color: var(--warning); }
.card { margin: 0; padding: 12px 16px; background: var(--card); border: 1px solid var(--line);
  border-radius: 10px; }
.figures { display: flex; flex-wrap: wrap; gap: 12px; margin: 20px 0 0; }
.figures div { flex: 1 1 150px; }
dd { margin: 0; font-size: 22px; font-weight: 600; }
dd small { display: block; font-size: 12px; font-weight: 400; }
ol.card { padding-left: 38px; }
li + li { margin-top: 8px; }
.plots { display: grid; grid-template-columns: 1fr 1fr; gap: 12px; }
.wide { grid-column: 1 / -1; }
figure { break-inside: avoid; }
figcaption span { margin-left: 6px; font-size: 12px; }
svg { display: block; width: 100%; margin-top: 8px; }
text { fill: var(--muted); font-size: 11px; }
text.mark { fill: var(--text); paint-order: stroke; stroke: var(--card); stroke-width: 3px; }
.grid { stroke: var(--line); }
.axis { stroke: var(--axis); }
.guide { fill: none; stroke: var(--muted); stroke-dasharray: 5 4; }
.c0 { color: #3d9bd6; } .c1 { color: #e69f00; } .c2 { color: #009e73; } .c3 { color: #cc79a7; }
.c4 { color: #d55e00; } .c5 { color: #c9bd1f; } .c6 { color: #7f8896; }
rect[class], circle { fill: currentColor; }
circle.ring { fill: var(--card); stroke: currentColor; stroke-width: 1.5; }
circle.chosen { fill: none; stroke: var(--text); stroke-width: 1.5; r: 8px; }
.legend { font-size: 12px; color: var(--muted); text-align: center; }
.legend span { margin: 0 6px; white-space: nowrap; }
.legend i { display: inline-block; width: 9px; height: 9px; margin-right: 5px; border-radius: 5px;
  background: currentColor; }
.legend i.ring { background: none; border: 2px solid; }
.legend i.ramp { width: 160px; margin: 0 4px; }
table { width: 100%; border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th { position: sticky; top: 0; background: var(--card); font-weight: 500; white-space: nowrap; }
th, td { padding: 4px 8px; text-align: left; border-bottom: 1px solid var(--line); }
tr:last-child td { border-bottom: 0; }
tr { scroll-margin-top: 40vh; }
tr:target td { background: var(--tint); }
td:first-child { min-width: 14em; }
.n { text-align: right; white-space: nowrap; }
.w { white-space: nowrap; }
.bar { min-width: 90px; background: linear-gradient(var(--tint), var(--tint)) no-repeat left / var(--size) 70%; }
footer { margin-top: 24px; font-size: 12px; }
@media (max-width: 760px) { .plots { grid-template-columns: 1fr; } .rows { overflow-x: auto; } }
@media print { body { background: none; padding: 0; } * { print-color-adjust: exact; } }
)";

}  // namespace quantscope::html
