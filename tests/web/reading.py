"""Reads a page's HTML as a person would."""

import html
import re


def _text(page):
    page = getattr(page, "text", page)
    return page if isinstance(page, str) else page.decode()


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", _text(page))).split())


def addresses(page):
    hrefs = re.findall('href="(/[^"]*)', _text(page))
    return {html.unescape(href).partition("#")[0] for href in hrefs}


def link(page, title):
    """Return the address of the first link whose words hold the title, or None."""
    for href, inside in re.findall(r'<a [^>]*?href="([^"#]*)[^>]*>(.*?)</a>', _text(page), re.S):
        if title in words(inside):
            return html.unescape(href)
    return None


def next_in(page):
    found = re.search('rel="next" href="([^"#]*)', _text(page))
    return found and html.unescape(found[1])


def section(page, id):
    return re.search(f'id="{id}".*?</section>', _text(page), re.S)[0]


def form_of(page, do):
    """Return the hidden fields of the form that offers this action."""
    forms = re.findall('<form method="post" action="/act">.*?</form>', _text(page), re.S)
    form = next(each for each in forms if f'name="do" value="{do}"' in each)
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)', form)
    return {name: html.unescape(value) for name, value in hidden} | {"do": do}
