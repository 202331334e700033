from django.shortcuts import redirect, render
from django.urls import path

from .models import Entry


def guestbook(request):
    if request.method == "POST":
        Entry.objects.create(text=request.POST["text"][:200])
        return redirect("/")
    return render(request, "guestbook.html", {"entries": Entry.objects.order_by("-id")[:50]})


urlpatterns = [path("", guestbook)]
