"""A Django site in one file, for `gunicorn shop:application`."""
import django
import numpy
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.template import Context, Engine
from django.urls import path

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1"],
    SECRET_KEY="only for tests",
    MIDDLEWARE=[
        "django.middleware.security.SecurityMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
    ],
)
django.setup()
RECEIPT = Engine().from_string("{% for item in items %}<li>{{ item|floatformat:2 }}</li>{% endfor %}")


def price(count):
    return numpy.sort(numpy.random.random(count))


def checkout(request):
    return HttpResponse(RECEIPT.render(Context({"items": price(4000)[:10].tolist()})))


urlpatterns = [path("", checkout)]
application = get_wsgi_application()
