"""Print an SVG floor plan with the given number of groups."""
import sys
print('<svg xmlns="http://www.w3.org/2000/svg" width="2000" height="2000">')
for i in range(int(sys.argv[1])):
    print(f'<g id="g{i}" transform="translate({i % 50 * 40},{i // 50 * 40})">'
          f'<rect id="r{i}" width="{10 + i % 20}" height="{12 + i % 17}" rx="2"'
          f' style="fill:#{i * 7919 % 0xffffff:06x};stroke:#000"/>'
          f'<circle id="c{i}" cx="20" cy="20" r="{3 + i % 9}" style="fill:#48c"/>'
          f'<path id="p{i}" d="M0 30 L{i % 30} 5 L35 {i % 33} Z"'
          ' style="fill:none;stroke:#333"/></g>')
print('</svg>')
