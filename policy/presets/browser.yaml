version: 1
summary: Chromium and Chrome, and the browsers of Playwright and Puppeteer
programs: [chromium, chromium-browser, chrome, google-chrome, google-chrome-stable, chromedriver]
installation:
  markers: [resources.pak]
  paths: ["chrom*", "*.pak", "*.so", "*.so.*", "*.bin", "*.dat", "*_icd.json", locales]
paths:
  - /opt/google/chrome
  # Playwright keeps profiles, with their cookies, beside its browsers.
  - ~/.cache/ms-playwright/chromium*-[0-9]*
  - ~/.cache/ms-playwright/firefox-[0-9]*
  - ~/.cache/ms-playwright/webkit-[0-9]*
  - ~/.cache/ms-playwright/ffmpeg-[0-9]*
  - $PLAYWRIGHT_BROWSERS_PATH/chromium*-[0-9]*
  - $PLAYWRIGHT_BROWSERS_PATH/firefox-[0-9]*
  - $PLAYWRIGHT_BROWSERS_PATH/webkit-[0-9]*
  - $PLAYWRIGHT_BROWSERS_PATH/ffmpeg-[0-9]*
  - ~/.cache/puppeteer/*/linux*
  - $PUPPETEER_CACHE_DIR/*/linux*
hide: [~/.config/chromium, ~/.config/google-chrome, ~/.mozilla]
env:
  # A browser cannot build its own sandbox inside this one.
  set: {PUPPETEER_DANGEROUS_NO_SANDBOX: "true"}
  pass: [PLAYWRIGHT_BROWSERS_PATH, PUPPETEER_CACHE_DIR, PUPPETEER_EXECUTABLE_PATH, CHROME_BIN]
hosts: [cdn.playwright.dev, playwright.download.prss.microsoft.com]
